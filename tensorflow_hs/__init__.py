"""The Build monad of TensorFlow's Haskell bindings, on returns and numpy."""
# ruff: noqa: F401, F403

import importlib as _importlib
import importlib.util
import typing as _typing

from tensorflow_hs import lenses, ref
from tensorflow_hs.build.apply import OpOptions, apply, apply_many
from tensorflow_hs.build.context import (
    colocate_with,
    group,
    no_op,
    with_control_dependencies,
    with_device,
    with_name_scope,
    with_node_dependencies,
    with_state_lens,
)
from tensorflow_hs.build.importing import add_graph_def
from tensorflow_hs.build.monad import Build, BuildDo, as_graph_def, eval_build, run_build
from tensorflow_hs.build.op_def import (
    OpDef,
    OpParams,
    eq_length_guard,
    explicit_name,
    implicit_name,
    op_attr,
    op_control_inputs,
    op_def,
    op_def_with_name,
    op_inputs,
    op_name,
    op_type,
)
from tensorflow_hs.build.results import OpResult, add_new_op, build_list_op, build_op, get_or_add_op, pure_op
from tensorflow_hs.build.state import (
    add_initializer,
    add_summary,
    collect_all_summaries,
    flush_initializers,
    flush_node_buffer,
    get_state,
    lookup_node,
    modify_state,
    render,
    render_value,
    tensor_from_name,
)
from tensorflow_hs.build.tensor import (
    Expr,
    Ref,
    Tensor,
    TensorLike,
    Value,
    Variable,
    encode_output,
    tensor_node_name,
    to_expr,
    to_value,
)
from tensorflow_hs.build.transformer import BuildT, BuildTDo, eval_build_t, hoist_build_t, run_build_t
from tensorflow_hs.engines.plan import NodeRun
from tensorflow_hs.errors import BuildError, DTypeError, Error, FormatError, RunError, ShapeError
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import ControlNode, GraphDef, NodeDef, Output, Unique
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.lenses import Lens, rendered_node_defs, summaries
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.ops.base import Elementwise
from tensorflow_hs.ops.custom import *
from tensorflow_hs.ops.queues import *
from tensorflow_hs.ops.sources import *
from tensorflow_hs.ops.variables import *
from tensorflow_hs.session.checkpoints import restore, save
from tensorflow_hs.session.monad import Session, SessionDo, extend, run, run_
from tensorflow_hs.session.opening import OpenSession, open_session, run_session, try_session
from tensorflow_hs.session.producers import async_prod_nodes
from tensorflow_hs.train.gradients import gradients
from tensorflow_hs.train.minimize import Minimizer, minimize_with

# Until the families have all landed, each owner lists theirs in a file of their own.
for _owner in ["_math", "_structure", "_nn", "_train", "ops.spatial"]:
    if _importlib.util.find_spec(f"tensorflow_hs.{_owner}"):
        exec(f"from tensorflow_hs.{_owner} import *")

_WINGS = {
    "formats.graph_def": ["read_graph_def", "write_graph_def"],
    "formats.checkpoint": ["read_checkpoint"],
    "formats.saved_model": ["load_saved_model", "Signature"],
    "formats.summaries": ["scalar_summary", "histogram_summary", "image_summary", "merge_all_summaries"],
    "formats.events": ["event_writer", "EventWriter"],
    "formats.records": ["read_records", "write_records"],
    "viz": ["trace", "draw", "Trace", "Picture", "Profile", "check_numerics"],
}


def __getattr__(name: str) -> _typing.Any:
    for wing, names in _WINGS.items():
        if name in names:
            return getattr(_importlib.import_module(f"tensorflow_hs.{wing}"), name)
    raise AttributeError(f"module 'tensorflow_hs' has no attribute {name!r}")

"""The Build monad of TensorFlow's Haskell bindings, on returns and numpy."""

import importlib as _importlib
import sys as _sys
import typing as _typing

import tensorflow_hs.ops.indexing as _indexing  # noqa: F401  (`x[i]` finds its op by name)
import tensorflow_hs.ops.methods as _methods  # noqa: F401  (and so does `x.sum()`)
from tensorflow_hs import layers, lenses, ref, schedules
from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.context import (
    colocate_with,
    group,
    no_op,
    with_control_dependencies,
    with_device,
    with_name_scope,
    with_node_dependencies,
    with_state_lens,
)
from tensorflow_hs.building.importing import add_graph_def
from tensorflow_hs.building.monad import Build, BuildDo, as_graph_def, eval_build, run_build
from tensorflow_hs.building.op_def import (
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
from tensorflow_hs.building.results import OpResult, add_new_op, build_list_op, build_op, get_or_add_op, pure_op
from tensorflow_hs.building.state import (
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
from tensorflow_hs.building.tensor import (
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
from tensorflow_hs.building.transformer import BuildT, BuildTDo, eval_build_t, hoist_build_t, run_build_t
from tensorflow_hs.errors import BuildError, DTypeError, Error, FormatError, RunError, ShapeError
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import ControlNode, GraphDef, NodeDef, Output, Unique
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.lenses import Lens, rendered_node_defs, summaries
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.ops.activations import elu, gelu, leaky_relu, relu, relu6, selu, silu, softplus, softsign
from tensorflow_hs.ops.arithmetic import add, add_n, multiply, negative, square, squared_difference, subtract
from tensorflow_hs.ops.axes import reverse, transpose
from tensorflow_hs.ops.base import Elementwise
from tensorflow_hs.ops.bins import bincount, histogram_fixed_width, linspace
from tensorflow_hs.ops.blocks import batch_to_space_nd, depth_to_space, space_to_batch_nd, space_to_depth
from tensorflow_hs.ops.casting import angle, cast, complex, conj, imag, real
from tensorflow_hs.ops.comparisons import (
    equal,
    greater,
    greater_equal,
    is_finite,
    is_inf,
    is_nan,
    less,
    less_equal,
    not_equal,
    where,
)
from tensorflow_hs.ops.custom import custom_gradient
from tensorflow_hs.ops.cycles import repeat, reverse_sequence, roll, tile
from tensorflow_hs.ops.decompositions import eigh, qr, svd
from tensorflow_hs.ops.diagonals import (
    eye,
    matrix_band_part,
    matrix_diag,
    matrix_diag_part,
    matrix_set_diag,
    tril,
    triu,
)
from tensorflow_hs.ops.division import divide, divide_no_nan, floordiv, floormod, reciprocal
from tensorflow_hs.ops.einsum import einsum
from tensorflow_hs.ops.error_function import erf, erfc
from tensorflow_hs.ops.exponentials import exp, expm1, log, log1p, pow, rsqrt, sigmoid, sqrt, tanh
from tensorflow_hs.ops.fft import fft, fft2, fftn, ifft, ifft2, ifftn, irfft, irfft2, irfftn, rfft, rfft2, rfftn
from tensorflow_hs.ops.fills import fill, ones, ones_like, zeros, zeros_like
from tensorflow_hs.ops.gamma import digamma, lgamma, polygamma, zeta
from tensorflow_hs.ops.gathers import gather, unsorted_segment_sum
from tensorflow_hs.ops.joins import concat, split, stack, unstack
from tensorflow_hs.ops.linear_systems import (
    cholesky,
    cross,
    matrix_determinant,
    matrix_inverse,
    matrix_solve,
    matrix_triangular_solve,
    slogdet,
)
from tensorflow_hs.ops.logic import logical_and, logical_not, logical_or, logical_xor
from tensorflow_hs.ops.losses import (
    l2_loss,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tensorflow_hs.ops.matmul import matmul, matrix_transpose
from tensorflow_hs.ops.normalization import batch_normalization, bias_add, moments
from tensorflow_hs.ops.one_hot import one_hot
from tensorflow_hs.ops.partitions import dynamic_partition, dynamic_stitch, embedding_lookup
from tensorflow_hs.ops.piecewise import abs, ceil, clip_by_value, floor, maximum, minimum, round, sign
from tensorflow_hs.ops.printing import debug_print
from tensorflow_hs.ops.queues import Queue, dequeue, enqueue, make_queue
from tensorflow_hs.ops.random import (
    dropout,
    random_categorical,
    random_normal,
    random_permutation,
    random_uniform,
    truncated_normal,
)
from tensorflow_hs.ops.ranges import range
from tensorflow_hs.ops.ranking import top_k
from tensorflow_hs.ops.reductions.cumulative import cumsum
from tensorflow_hs.ops.reductions.norms import norm, reduce_std, reduce_variance
from tensorflow_hs.ops.reductions.products import cumprod, reduce_prod
from tensorflow_hs.ops.reductions.statistics import (
    argmax,
    argmin,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
)
from tensorflow_hs.ops.reductions.sums import broadcast_to, reduce_sum
from tensorflow_hs.ops.scatters import (
    gather_nd,
    scatter_nd,
    sparse_to_dense,
    tensor_scatter_nd_add,
    tensor_scatter_nd_update,
)
from tensorflow_hs.ops.searches import argwhere, unique
from tensorflow_hs.ops.segments import (
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sum,
    sparse_segment_sum,
    unsorted_segment_max,
    unsorted_segment_min,
    unsorted_segment_prod,
)
from tensorflow_hs.ops.shapes import expand_dims, rank, reshape, shape, size, squeeze
from tensorflow_hs.ops.slices import pad, slice
from tensorflow_hs.ops.softmax import log_softmax, softmax
from tensorflow_hs.ops.sorting import argsort, sort, take_along_axis
from tensorflow_hs.ops.sources import constant, identity, placeholder, stop_gradient
from tensorflow_hs.ops.spatial.convolution import conv1d, conv2d, conv2d_transpose, conv3d, depthwise_conv2d
from tensorflow_hs.ops.spatial.pooling import avg_pool, max_pool
from tensorflow_hs.ops.spatial.resizing import resize_bilinear
from tensorflow_hs.ops.trigonometry import acos, acosh, asin, asinh, atan, atan2, atanh, cos, cosh, sin, sinh, tan
from tensorflow_hs.ops.variables import (
    assign,
    assign_add,
    create_variable,
    initialized_value,
    initialized_variable,
    read_value,
    variable,
    zero_initialized_variable,
)
from tensorflow_hs.ops.windows import dynamic_slice, dynamic_update_slice
from tensorflow_hs.running.plan import NodeRun
from tensorflow_hs.session.checkpoints import load_variables, restore, save
from tensorflow_hs.session.monad import Session, SessionDo, extend, run, run_
from tensorflow_hs.session.opening import OpenSession, function, open_session, run_session, try_session
from tensorflow_hs.session.producers import async_prod_nodes
from tensorflow_hs.session.values import set_values
from tensorflow_hs.train.clipping import clip_by_global_norm, global_norm, with_clipping
from tensorflow_hs.train.initializers import glorot_normal, glorot_uniform, he_normal, he_uniform
from tensorflow_hs.train.minimize import Minimizer, minimize_with
from tensorflow_hs.train.minimizers import adagrad, adam, adamw, gradient_descent, momentum, rmsprop
from tensorflow_hs.train.models import describe, variables_of
from tensorflow_hs.train.optimizer import Optimizer, optimizer
from tensorflow_hs.train.trainable import trainable_variables
from tensorflow_hs.transforms.control.forms import cond, cond_m, scan, scan_m, while_loop, while_loop_m
from tensorflow_hs.transforms.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from tensorflow_hs.transforms.gradients import gradients
from tensorflow_hs.transforms.rewriting import constant_value, evaluate, fold, rewrite, substitute, unrender
from tensorflow_hs.transforms.vectorising import vmap

# These load on first use.
if _typing.TYPE_CHECKING:
    from tensorflow_hs.formats.checkpoint import read_checkpoint
    from tensorflow_hs.formats.events import EventWriter, event_writer
    from tensorflow_hs.formats.examples import decode_example, encode_example
    from tensorflow_hs.formats.graph_def import read_graph_def
    from tensorflow_hs.formats.graph_writing import write_graph_def
    from tensorflow_hs.formats.model_writing import write_saved_model
    from tensorflow_hs.formats.records import read_records, write_records
    from tensorflow_hs.formats.saved_model import Signature, load_saved_model
    from tensorflow_hs.formats.summaries import histogram_summary, image_summary, merge_all_summaries, scalar_summary
    from tensorflow_hs.viz import Picture, Profile, Trace, TraceStep, check_numerics, draw, trace

_LAZY_MODULES = {
    "formats.checkpoint": ["read_checkpoint"],
    "formats.events": ["EventWriter", "event_writer"],
    "formats.graph_def": ["read_graph_def"],
    "formats.graph_writing": ["write_graph_def"],
    "formats.records": ["read_records", "write_records"],
    "formats.saved_model": ["Signature", "load_saved_model"],
    "formats.summaries": ["histogram_summary", "image_summary", "merge_all_summaries", "scalar_summary"],
    "formats.model_writing": ["write_saved_model"],
    "formats.examples": ["decode_example", "encode_example"],
    "viz": ["Picture", "Profile", "Trace", "TraceStep", "check_numerics", "draw", "trace"],
}

__all__ = [
    "Build", "BuildDo", "BuildError", "BuildT", "BuildTDo", "ControlNode", "DTypeError", "Elementwise", "Error",
    "EventWriter", "Expr", "FormatError", "GraphDef", "GraphState", "Lazy", "Lens", "Minimizer", "NodeDef", "NodeRun",
    "Op", "OpDef", "OpOptions", "OpParams", "OpResult", "OpenSession", "Optimizer", "Output", "Picture", "Profile",
    "Queue", "Ref", "RunError", "Session", "SessionDo", "ShapeError", "Signature", "Tensor", "TensorLike", "TensorType",
    "Trace", "TraceStep", "Unique", "Value", "Variable", "abs", "acos", "acosh", "adagrad", "adam", "adamw", "add",
    "add_graph_def", "add_initializer", "add_n", "add_new_op", "add_summary", "angle", "apply", "apply_many", "argmax",
    "argmin", "argsort", "argwhere", "as_graph_def", "asin", "asinh", "assign", "assign_add", "async_prod_nodes",
    "atan", "atan2", "atanh", "avg_pool", "batch_normalization", "batch_to_space_nd", "bias_add", "bincount",
    "broadcast_to", "build_list_op", "build_op", "cast", "ceil", "check_numerics", "cholesky", "clip_by_global_norm",
    "clip_by_value", "collect_all_summaries", "colocate_with", "complex", "concat", "cond", "cond_m", "conj",
    "constant", "constant_value", "conv1d", "conv2d", "conv2d_transpose", "conv3d", "cos", "cosh", "create_variable",
    "cross", "cumprod", "cumsum", "custom_gradient", "debug_print", "decode_example", "depth_to_space",
    "depthwise_conv2d", "dequeue", "describe", "digamma", "divide", "divide_no_nan", "draw", "dropout",
    "dynamic_partition", "dynamic_slice", "dynamic_stitch", "dynamic_update_slice", "eigh", "einsum", "elu",
    "embedding_lookup", "encode_example", "encode_output", "enqueue", "eq_length_guard", "equal", "erf", "erfc",
    "eval_build", "eval_build_t", "evaluate", "event_writer", "exp", "expand_dims", "explicit_name", "expm1", "extend",
    "eye", "fft", "fft2", "fftn", "fill", "floor", "floordiv", "floormod", "flush_initializers", "flush_node_buffer",
    "fold", "function", "gather", "gather_nd", "gelu", "get_or_add_op", "get_state", "global_norm", "glorot_normal",
    "glorot_uniform", "grad", "gradient_descent", "gradients", "greater", "greater_equal", "group", "he_normal",
    "he_uniform", "hessian", "histogram_fixed_width", "histogram_summary", "hoist_build_t", "identity", "ifft", "ifft2",
    "ifftn", "imag", "image_summary", "implicit_name", "initialized_value", "initialized_variable", "irfft", "irfft2",
    "irfftn", "is_finite", "is_inf", "is_nan", "jacobian", "jvp", "l2_loss", "layers", "leaky_relu", "lenses", "less",
    "less_equal", "lgamma", "linspace", "load_saved_model", "load_variables", "log", "log1p", "log_softmax",
    "logical_and", "logical_not", "logical_or", "logical_xor", "lookup_node", "make_queue", "matmul",
    "matrix_band_part", "matrix_determinant", "matrix_diag", "matrix_diag_part", "matrix_inverse", "matrix_set_diag",
    "matrix_solve", "matrix_transpose", "matrix_triangular_solve", "max_pool", "maximum", "merge_all_summaries",
    "minimize_with", "minimum", "modify_state", "moments", "momentum", "multiply", "negative", "no_op", "norm",
    "not_equal", "one_hot", "ones", "ones_like", "op_attr", "op_control_inputs", "op_def", "op_def_with_name",
    "op_inputs", "op_name", "op_type", "open_session", "optimizer", "pad", "placeholder", "polygamma", "pow", "pure_op",
    "qr", "random_categorical", "random_normal", "random_permutation", "random_uniform", "range", "rank",
    "read_checkpoint", "read_graph_def", "read_records", "read_value", "real", "reciprocal", "reduce_all", "reduce_any",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_std", "reduce_sum",
    "reduce_variance", "ref", "relu", "relu6", "render", "render_value", "rendered_node_defs", "repeat", "reshape",
    "resize_bilinear", "restore", "reverse", "reverse_sequence", "rewrite", "rfft", "rfft2", "rfftn", "rmsprop", "roll",
    "round", "rsqrt", "run", "run_", "run_build", "run_build_t", "run_session", "save", "scalar_summary", "scan",
    "scan_m", "scatter_nd", "schedules", "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum",
    "selu", "set_values", "shape", "sigmoid", "sigmoid_cross_entropy_with_logits", "sign", "silu", "sin", "sinh",
    "size", "slice", "slogdet", "softmax", "softmax_cross_entropy_with_logits", "softplus", "softsign", "sort",
    "space_to_batch_nd", "space_to_depth", "sparse_segment_sum", "sparse_softmax_cross_entropy_with_logits",
    "sparse_to_dense", "split", "sqrt", "square", "squared_difference", "squeeze", "stack", "stop_gradient",
    "substitute", "subtract", "summaries", "svd", "take_along_axis", "tan", "tanh", "tensor_from_name",
    "tensor_node_name", "tensor_scatter_nd_add", "tensor_scatter_nd_update", "tile", "to_expr", "to_value", "top_k",
    "trace", "trainable_variables", "transpose", "tril", "triu", "truncated_normal", "try_session", "unique",
    "unrender", "unsorted_segment_max", "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sum",
    "unstack", "value_and_grad", "variable", "variables_of", "vjp", "vmap", "where", "while_loop", "while_loop_m",
    "with_clipping", "with_control_dependencies", "with_device", "with_name_scope", "with_node_dependencies",
    "with_state_lens", "write_graph_def", "write_records", "write_saved_model", "zero_initialized_variable", "zeros",
    "zeros_like", "zeta",
]  # fmt: skip

if not _typing.TYPE_CHECKING:  # so that mypy still reports a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _LAZY_MODULES.items():
            if name in names:
                return getattr(_importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


if "hypothesis" in _sys.modules:  # its entry point has run already, and found us not yet imported
    _importlib.import_module("tensorflow_hs.plugins.type_strategies")

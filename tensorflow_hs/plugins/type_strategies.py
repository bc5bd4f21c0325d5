"""Importing this teaches `st.from_type` our types. The strategies themselves are loaded when one is first asked for."""

import importlib
from typing import Any, get_args, get_origin

from hypothesis import strategies as st

from tensorflow_hs.building.monad import Build
from tensorflow_hs.building.tensor import Expr, Tensor
from tensorflow_hs.graph.state import GraphState


def _testing() -> Any:
    return importlib.import_module("tensorflow_hs.testing")


def _builds(kind: Any) -> Any:
    """`Build[int]` gives integers. Hypothesis also asks here for any container, as when it checks another's laws."""
    if (get_origin(kind) or kind) is not Build:
        return NotImplemented
    results: list[st.SearchStrategy[object]] = [
        st.from_type(each) for each in get_args(kind) if isinstance(each, type) and each is not Any
    ]
    return _testing().builds(*results)


st.register_type_strategy(Build, _builds)
st.register_type_strategy(Tensor, lambda _: _testing().tensors())
st.register_type_strategy(Expr, lambda _: _testing().tensors())
st.register_type_strategy(GraphState, lambda _: _testing().graph_states())

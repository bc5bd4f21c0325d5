"""The fixture `session`, for pytest's entry point. It imports tensorflow_hs only for a test that asks for it."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tensorflow_hs import OpenSession


@pytest.fixture
def session() -> Iterator[OpenSession]:
    """An open tensorflow_hs session with the seed 0, which is closed after the test."""
    with importlib.import_module("tensorflow_hs").open_session(seed=0) as opened:
        yield opened

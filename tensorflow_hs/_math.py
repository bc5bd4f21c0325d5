"""Scaffold."""
# ruff: noqa: F403

from tensorflow_hs.ops.arithmetic import *
from tensorflow_hs.ops.broadcasting import *

"""Scaffold."""
# ruff: noqa: F403

from tensorflow_hs.ops.fills import *
from tensorflow_hs.ops.shapes import *

"""Scaffold."""
# ruff: noqa: F403

from tensorflow_hs.ops.activations import *
from tensorflow_hs.ops.losses import *
from tensorflow_hs.ops.normalization import *
from tensorflow_hs.ops.random import *
from tensorflow_hs.ops.softmax import *

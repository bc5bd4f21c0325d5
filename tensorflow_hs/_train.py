"""Scaffold."""
# ruff: noqa: F403

from tensorflow_hs import layers  # noqa: F401
from tensorflow_hs.train.clipping import *
from tensorflow_hs.train.initializers import *
from tensorflow_hs.train.minimizers import *
from tensorflow_hs.train.trainable import *

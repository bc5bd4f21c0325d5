"""Scaffold."""
# ruff: noqa: F403

import tensorflow_hs.ops.indexing  # noqa: F401
from tensorflow_hs.ops.axes import *
from tensorflow_hs.ops.blocks import *
from tensorflow_hs.ops.cycles import *
from tensorflow_hs.ops.diagonals import *
from tensorflow_hs.ops.fills import *
from tensorflow_hs.ops.gathers import *
from tensorflow_hs.ops.joins import *
from tensorflow_hs.ops.one_hot import *
from tensorflow_hs.ops.partitions import *
from tensorflow_hs.ops.ranges import *
from tensorflow_hs.ops.scatters import *
from tensorflow_hs.ops.searches import *
from tensorflow_hs.ops.segments import *
from tensorflow_hs.ops.shapes import *
from tensorflow_hs.ops.slices import *

"""Scaffold."""
# ruff: noqa: F403

from tensorflow_hs.ops.arithmetic import *
from tensorflow_hs.ops.bins import *
from tensorflow_hs.ops.broadcasting import *
from tensorflow_hs.ops.casting import *
from tensorflow_hs.ops.comparisons import *
from tensorflow_hs.ops.division import *
from tensorflow_hs.ops.einsum import *
from tensorflow_hs.ops.error_function import *
from tensorflow_hs.ops.exponentials import *
from tensorflow_hs.ops.gamma import *
from tensorflow_hs.ops.linear_systems import *
from tensorflow_hs.ops.logic import *
from tensorflow_hs.ops.matmul import *
from tensorflow_hs.ops.piecewise import *
from tensorflow_hs.ops.ranking import *
from tensorflow_hs.ops.reductions import *
from tensorflow_hs.ops.scans import *
from tensorflow_hs.ops.trigonometry import *

"""Scaffold."""
# ruff: noqa: F403

from tensorflow_hs.train.minimizers import *

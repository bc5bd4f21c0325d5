"""Seeing a program: pictures of graphs, traces of actions, and tracers for sessions."""

from tensorflow_hs.viz.picture import Picture, draw
from tensorflow_hs.viz.steps import TraceStep
from tensorflow_hs.viz.tracers import Profile, check_numerics
from tensorflow_hs.viz.traces import Trace, trace

__all__ = ["Picture", "Profile", "Trace", "TraceStep", "check_numerics", "draw", "trace"]

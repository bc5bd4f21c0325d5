"""Branches and loops: the three ops that carry a function, and the public functions that build them."""

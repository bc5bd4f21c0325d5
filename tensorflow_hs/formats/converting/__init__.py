"""Turns TensorFlow's calls, branches, loops and fused cells into our own ops, as a graph is added.

Each pass rewrites a `Body`, and `adding.py` runs them in turn. So no engine learns of frames or dead tensors.
"""

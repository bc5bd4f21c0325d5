"""Transformations of graphs and of functions: gradients, batching, loops, branches and rewriting."""

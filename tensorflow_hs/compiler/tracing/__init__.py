"""Turns the nodes of a plan into a program, by running their kernels on arrays that have no elements."""

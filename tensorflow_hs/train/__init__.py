"""Gradients, and what is built on them."""

"""Ops that combine the elements along an axis: sums, products, means and extremes."""

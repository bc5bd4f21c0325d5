"""Turns our loops and branches into TensorFlow's `While` and `If`, for its files and for its runtime alike."""

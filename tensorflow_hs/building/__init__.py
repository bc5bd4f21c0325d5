"""The Build monad: tensors, and the actions that put them in a graph."""

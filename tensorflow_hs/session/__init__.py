"""Sessions: actions that build a graph and also run it."""

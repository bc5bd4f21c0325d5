"""The engine that hands the graph to TensorFlow's runtime, and so to its GPUs and clusters."""

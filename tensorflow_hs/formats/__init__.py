"""TensorFlow's graphs, checkpoints, models, logs and records, read and written without TensorFlow.

A file is data: nothing here runs what a file says, and each module loads on first use.
"""

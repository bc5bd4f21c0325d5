"""A layer is a frozen record of variables, which is called on a tensor. An action makes it, once; calling it is pure.

So to share weights is to use one value twice.

>>> import tensorflow_hs as hs
>>> layer = hs.eval_build(hs.layers.dense(3, 2, activation=hs.relu, name="hidden"))
>>> layer.kernel
<Variable 'hidden/kernel': float32[3, 2]>
>>> layer([[1.0, 2.0, 3.0]])
<Expr Relu: float32[1, 2]>
"""

from tensorflow_hs.layers.layer import Layer
from tensorflow_hs.layers.linear import Conv1D, Conv2D, Dense, Embedding, conv1d, conv2d, dense, embedding
from tensorflow_hs.layers.multi_head import Attention, attention
from tensorflow_hs.layers.normalization import BatchNorm, LayerNorm, RMSNorm, batch_norm, layer_norm, rms_norm
from tensorflow_hs.layers.recurrent import GRU, LSTM, gru, lstm

__all__ = [
    "GRU", "LSTM", "Attention", "BatchNorm", "Conv1D", "Conv2D", "Dense", "Embedding", "Layer", "LayerNorm", "RMSNorm",
    "attention", "batch_norm", "conv1d", "conv2d", "dense", "embedding", "gru", "layer_norm", "lstm", "rms_norm",
]  # fmt: skip

"""Ops on images: convolutions, pools and resizing."""

from tensorflow_hs.ops.spatial.convolution import conv2d, conv2d_transpose, conv3d, depthwise_conv2d
from tensorflow_hs.ops.spatial.pooling import avg_pool, max_pool
from tensorflow_hs.ops.spatial.resizing import resize_bilinear

__all__ = ["avg_pool", "conv2d", "conv2d_transpose", "conv3d", "depthwise_conv2d", "max_pool", "resize_bilinear"]

"""Layers, which own parameters, and which choose between compiled kernels and the plain tape."""

from minirnn.layers.base import Layer
from minirnn.layers.dense import Embedding, LayerNorm, Linear
from minirnn.layers.recurrent import Bidirectional, Recurrent

__all__ = ["Bidirectional", "Embedding", "Layer", "LayerNorm", "Linear", "Recurrent"]

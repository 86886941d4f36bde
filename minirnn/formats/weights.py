"""The weights of any layer, as a safetensors file that holds nothing else."""

import os
from pathlib import Path

import numpy as np
import safetensors.numpy

from minirnn.errors import InputError
from minirnn.formats.atomic import write_atomically
from minirnn.layers.base import Layer


def save_weights(layer: Layer, path: str | os.PathLike[str]) -> None:
    """Write the layer's `state_dict`. Weights that have diverged never replace a good file."""
    weights = layer.state_dict()
    for name, w in weights.items():
        if not np.isfinite(w).all():
            raise FloatingPointError(f"{name} is not all finite, so {path} was not written")
    write_atomically(Path(path), safetensors.numpy.save(weights))


def load_weights(layer: Layer, path: str | os.PathLike[str]) -> None:
    """Put what `save_weights` wrote into a layer of the same sizes."""
    try:
        weights = safetensors.numpy.load(Path(path).read_bytes())
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not a safetensors file: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} holds numbers of a type that NumPy lacks: {error}") from error
    if any(name.startswith("model/") for name in weights):
        raise InputError(f"{path} is a whole checkpoint: open it with load")
    try:
        layer.load_state_dict(weights)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error

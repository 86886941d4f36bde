"""A checkpoint holds no code. For a user's model, it holds enough to know that model again."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from minirnn.backend import xp
from minirnn.errors import InputError
from minirnn.formats.records import OwnNetwork
from minirnn.layers import Layer, protocol
from minirnn.layers.protocol import Network

Maker = Callable[[int], Network]  # a class, or any function of the vocabulary's size


def make(model: Maker, vocab_size: int) -> Network:
    if isinstance(model, Layer) or not callable(model):
        raise InputError("`model` must be a class, or a function, that takes the vocabulary's size")
    network = model(vocab_size)
    if not isinstance(network, Layer) or not callable(network) or not network.params():
        raise InputError("`model` must make a minirnn.Layer that has parameters and a __call__")
    return network


def describe_network(network: Network, vocab_size: int) -> OwnNetwork:
    context = protocol.context_of(network)
    return OwnNetwork(type(network).__name__, context, _losses(network, vocab_size))


def stored_network(
    record: OwnNetwork,
    model: Maker | None,
    weights: dict[str, np.ndarray],
    vocab_size: int,
    path: Path,
) -> Network:
    """The given model with the file's weights, if it is the one that was described."""
    if model is None:
        raise InputError(f"{path} holds a {record.name}: only Python can open it, with model=...")
    network = make(model, vocab_size)
    params, name = network.params(), type(network).__name__
    if name != record.name:
        raise InputError(f"{path} holds a {record.name}, not a {name}")
    for key in sorted(params.keys() | weights.keys()):
        ours, theirs = (
            found[key].shape if key in found else "absent" for found in (params, weights)
        )
        if ours != theirs:
            raise InputError(f"{name} does not fit {path}: its {key} is {ours}, and there {theirs}")
    for key, p in params.items():
        p.w[...] = xp.asarray(weights[key])
    network.trained_context = record.context
    now = _losses(network, vocab_size)
    if len(now) != len(record.losses) or not np.allclose(now, record.losses, rtol=1e-3, atol=1e-3):
        raise InputError(
            f"{name} computes something else than {path} did: restore its code and arguments"
        )
    return network


def _losses(network: Network, vocab_size: int) -> list[float]:
    """On a made-up text. Unlike a hash of the code, these survive a change of names or comments."""
    ids = (np.arange(34).reshape(17, 2) ** 2) % vocab_size
    with np.errstate(all="ignore"):
        losses, _ = protocol.losses(network, ids[:-1], ids[1:], None)
    return np.nan_to_num(losses).ravel().tolist()

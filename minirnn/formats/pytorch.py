"""Copy weights to and from torch.nn's LSTM, GRU and RNN, through the module's own methods.

The gates are in the same order on both sides. PyTorch's matrices are the transposes of ours, and
it always has two biases, where only the GRU needs more than their sum.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minirnn.layers.cells import gru, lstm, relu_rnn, rnn
from minirnn.layers.recurrent import Bidirectional, Recurrent

Layers = Recurrent | Bidirectional | Sequence[Recurrent | Bidirectional]
CELL_OF_MODE = {"LSTM": lstm, "GRU": gru, "RNN_TANH": rnn, "RNN_RELU": relu_rnn}


def weights_from_torch(layers: Layers, module: Any) -> None:
    """Give a layer the module's weights. A module of several layers takes a list of as many."""
    for suffix, layer in _matched(layers, module).items():
        Wx = _array(module, f"weight_ih_{suffix}").T
        Wh = _array(module, f"weight_hh_{suffix}").T
        b = bh = np.zeros(layer.b.shape)
        if module.bias:
            b, bh = _array(module, f"bias_ih_{suffix}"), _array(module, f"bias_hh_{suffix}")
        biases = {"b": b + bh} if layer.bh is None else {"b": b, "bh": bh}
        layer.load_state_dict(layer.state_dict() | {"Wx": Wx, "Wh": Wh} | biases)


def weights_to_torch(layers: Layers, module: Any) -> None:
    """Give the module a layer's weights, or those of a list of layers."""
    arrays = {}
    for suffix, layer in _matched(layers, module).items():
        ours = layer.state_dict()
        arrays[f"weight_ih_{suffix}"] = ours["Wx"].T
        arrays[f"weight_hh_{suffix}"] = ours["Wh"].T
        b, bh = ours["b"], ours.get("bh", np.zeros_like(ours["b"]))
        if module.bias:
            arrays[f"bias_ih_{suffix}"], arrays[f"bias_hh_{suffix}"] = b, bh
        elif b.any() or bh.any():
            raise ValueError(f"{module} has no biases, and those of the layers are not all 0")
    like = module.weight_ih_l0  # its new_tensor makes tensors of its precision, on its device
    module.load_state_dict({name: like.new_tensor(array) for name, array in arrays.items()})


def _array(module: Any, name: str) -> np.ndarray:
    return getattr(module, name).detach().cpu().double().numpy()


def _matched(layers: Layers, module: Any) -> dict[str, Recurrent]:
    """Our layers by the ends of PyTorch's names, such as "l0_reverse". All are checked first."""
    cell = CELL_OF_MODE.get(getattr(module, "mode", ""))
    if cell is None:
        raise TypeError(f"module must be torch.nn's LSTM, GRU or RNN, not {type(module).__name__}")
    if module.proj_size:
        raise ValueError(f"{module} projects its h, which no layer here does")
    layers = layers if isinstance(layers, Sequence) else [layers]
    kind = Bidirectional if module.bidirectional else Recurrent
    if len(layers) != module.num_layers or not all(isinstance(x, kind) for x in layers):
        given = ", ".join(type(layer).__name__ for layer in layers)
        raise ValueError(f"{module} takes {module.num_layers} {kind.__name__}, not [{given}]")

    matched: dict[str, Recurrent] = {}
    for i, layer in enumerate(layers):
        if isinstance(layer, Bidirectional):
            matched |= {f"l{i}": layer.forward, f"l{i}_reverse": layer.backward}
        else:
            matched[f"l{i}"] = layer
    for suffix, layer in matched.items():
        inputs = getattr(module, f"weight_ih_{suffix}").shape[1]
        if (layer.Wx.shape[0], layer.hidden, layer.cell) != (inputs, module.hidden_size, cell):
            raise ValueError(
                f"layer {suffix} of {module} takes ({inputs}, {module.hidden_size}, {cell.name}), "
                f"not ({layer.Wx.shape[0]}, {layer.hidden}, {layer.cell.name})"
            )
    return matched

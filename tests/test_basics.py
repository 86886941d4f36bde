"""The small layers, losses and reductions, against PyTorch."""

import numpy as np
import pytest
from support import assert_close, backprop, values

import minirnn as m
from minirnn import Mat

torch = pytest.importorskip("torch")
F, RNG = torch.nn.functional, np.random.default_rng(0)
X, Y = RNG.integers(-2, 3, (3, 4, 5)) * 1.5, RNG.random((3, 4, 5))  # X has ties
MASK = RNG.random((3, 4)) < 0.6


def check(ours, theirs, mats):
    tensors = [torch.tensor(values(mat), requires_grad=True) for mat in mats]
    expected = theirs(*tensors)
    weights = RNG.normal(size=expected.shape)
    (expected * torch.tensor(weights)).sum().backward()
    backprop(lambda: (ours() * weights).sum())
    assert_close(ours(), expected.detach().numpy(), 1e-12)
    for mat, tensor in zip(mats, tensors, strict=True):
        assert_close(mat.dw, tensor.grad.numpy(), 1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x, y: x.max(1) + y.min(), lambda x, y: x.amax(1) + y.amin()),
        (lambda x, y: x.min((0, 2), keepdims=True) * y, lambda x, y: x.amin((0, 2), True) * y),
        (
            lambda x, y: x.var(-1) + y.var(),
            lambda x, y: x.var(-1, correction=0) + y.var(correction=0),
        ),
        (lambda x, y: x.swapaxes(-1, 1) @ y, lambda x, y: x.swapaxes(-1, 1) @ y),
        (lambda x, y: x @ y[0].T, lambda x, y: x @ y[0].T),
        (lambda x, y: m.softmax(x, 1) + m.softmax(y), lambda x, y: x.softmax(1) + y.softmax(-1)),
        (m.squared_error, F.mse_loss),
        (lambda x, y: m.squared_error(x, y, MASK), lambda x, y: F.mse_loss(x[MASK], y[MASK])),
        (
            lambda x, y: m.binary_cross_entropy(300 * x, y),
            lambda x, y: F.binary_cross_entropy_with_logits(300 * x, y),
        ),
    ],
)
def test_functions(ours, theirs):
    x, y = Mat(X), Mat(Y)
    check(lambda: ours(x, y), theirs, [x, y])


@pytest.mark.parametrize("fused", [True, False])
def test_layers(fused):
    x, norm = Mat(X + Y), m.LayerNorm(5, dtype="float64")
    norm.fused = fused
    norm.gain.w += Mat(Y[0, 0]).w
    linear = m.Linear(5, 6, bias=False, dtype="float64", fused=fused)
    embedding = m.Embedding(7, 6, scale=0.01, dtype="float64", fused=fused)
    assert list(linear.params()) == ["W"]
    assert 0.005 < values(embedding.W).std() < 0.02
    check(
        lambda: embedding.logits(linear(norm(x)) + embedding([3, 3, 0, 1])),
        lambda x, gain, bias, W, E: (F.layer_norm(x, (5,), gain, bias) @ W + E[[3, 3, 0, 1]]) @ E.T,
        [x, norm.gain, norm.bias, linear.W, embedding.W],
    )


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_sgd(momentum):
    mat, tensor = Mat(X), torch.tensor(X, requires_grad=True)
    ours, theirs = (
        m.SGD({"w": mat}, 0.1, momentum=momentum),
        torch.optim.SGD([tensor], 0.1, momentum),
    )
    for gradient in Y, -X, Y * Y:
        mat.dw, tensor.grad = gradient, torch.tensor(gradient)
        ours.step()
        theirs.step()
    assert_close(mat, tensor.detach().numpy(), 1e-14)


def test_a_loss_refuses_targets_that_would_broadcast_or_are_no_probabilities():
    for loss in m.squared_error, m.binary_cross_entropy:
        with pytest.raises(ValueError, match=r"targets must have shape \(3, 1\), not \(3,\)"):
            loss(Mat(np.ones((3, 1))), np.ones(3))
    with pytest.raises(ValueError, match="from 0 to 1"):
        m.binary_cross_entropy(Mat([0.0, 1.0]), [-1, 1])

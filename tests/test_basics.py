"""The small layers, losses and reductions, against PyTorch."""

import numpy as np
import pytest
from support import assert_all_close, assert_close, backprop, values

import minirnn as m
from minirnn import Mat
from minirnn.layers import rows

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


@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-12), ("float32", 2e-5)])
@pytest.mark.parametrize("shape", [(64, 9, 37), (301, 67), (20_001, 1), (20_001,)], ids=str)
def test_the_kernels_for_many_rows_equal_the_plain_ops(dtype, tol, shape, monkeypatch):
    def results():
        rng = np.random.default_rng(0)
        x, gain, bias = (Mat(rng.normal(size=s), dtype) for s in (shape, shape[-1], shape[-1]))
        targets, mask = rng.integers(shape[-1], size=shape[:-1]), rng.random(shape[:-1]) < 0.7
        closed = np.where(np.arange(shape[-1]) % 3 == 1, -np.inf, 0)
        with m.Graph() as graph:
            ys = [
                m.layer_norm(x, gain, bias),
                m.softmax(x + closed),
                m.cross_entropy(x, targets, mask),
            ]
            loss = sum((y * rng.normal(size=y.shape)).sum() for y in ys)
        graph.backward(loss)
        return [*ys, x.dw, gain.dw, bias.dw]

    compiled = results()
    monkeypatch.setattr(rows, "MANY", np.inf)
    assert_all_close(compiled, results(), tol)


def test_large_gradients_that_are_not_copied_are_still_each_mats_own():
    a, b = Mat(np.ones((100, 100))), Mat(np.ones((100, 100)))
    with m.Graph() as graph:
        middle = a * 2 + b
        loss = (middle.reshape(-1) * 3).sum() + (a + b).sum()
    graph.backward(loss)
    assert [set(values(x.dw).ravel()) for x in (a, b, middle)] == [{7}, {4}, {3}]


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

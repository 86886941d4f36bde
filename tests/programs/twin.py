"""minirnn's public names, written on PyTorch, so that one program runs on both."""

import operator
from contextvars import ContextVar
from functools import partial, reduce
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional

import minirnn

to_numpy = np.asarray
_graph = ContextVar("graph", default=None)


class Graph:
    def __init__(self):
        self.tape = []

    def __enter__(self):
        self.token = _graph.set(self)
        return self

    def __exit__(self, *_):
        _graph.reset(self.token)

    def backward(self, loss):
        loss.tensor.sum().backward()
        for mat in self.tape:  # a later graph takes these as inputs, and goes no further back
            mat.hold(mat.tensor.detach())


def _result(tensor):
    mat, graph = Mat(np.zeros(tensor.shape), tensor.detach().numpy().dtype), _graph.get()
    mat.hold(tensor if graph else tensor.detach())
    if graph:
        graph.tape.append(mat)
    return mat


def _tensors(*operands):
    """Copies of Mats and constants, all in the highest precision among the Mats."""
    dtype = reduce(torch.promote_types, [x.tensor.dtype for x in operands if isinstance(x, Mat)])
    tensors = [x.tensor if isinstance(x, Mat) else torch.tensor(np.array(x)) for x in operands]
    return [tensor.to(dtype, copy=True) for tensor in tensors]


def _of_operands(function):
    return lambda *operands: _result(function(*_tensors(*operands)))


def _reflected(function):
    return _of_operands(lambda a, b: function(b, a))


def _comparison(function):
    return lambda a, b: function(*_tensors(a, b)).numpy()


class Mat:
    __array_ufunc__ = None

    def __init__(self, w, dtype=None):
        w = np.array(w.w if isinstance(w, Mat) else w)
        self.w = w.astype(dtype or ("float32" if w.dtype == "float32" else "float64"))
        self.zero_grad()

    def hold(self, tensor):
        self.tensor = tensor.clone().requires_grad_()
        self.tensor.register_hook(self.receive)

    def receive(self, gradient):
        if gradient is not None:
            self.dw, self.has_gradient = self.dw + gradient.numpy(), True

    def zero_grad(self):
        self.dw, self.has_gradient = np.zeros_like(self.w), False

    @property
    def w(self):
        return self.tensor.detach().numpy()

    @w.setter
    def w(self, values):
        self.hold(torch.tensor(np.array(values)))

    @property
    def shape(self):
        return self.w.shape

    @property
    def T(self):
        return self.transpose()

    __add__, __radd__ = _of_operands(torch.add), _reflected(torch.add)
    __sub__, __rsub__ = _of_operands(torch.sub), _reflected(torch.sub)
    __mul__, __rmul__ = _of_operands(torch.mul), _reflected(torch.mul)
    __truediv__, __rtruediv__ = _of_operands(torch.div), _reflected(torch.div)
    __matmul__, __rmatmul__ = _of_operands(torch.matmul), _reflected(torch.matmul)
    __neg__, __abs__ = _of_operands(torch.neg), _of_operands(torch.abs)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def __pow__(self, exponent):
        return _result(self.tensor ** float(exponent))

    def __getitem__(self, key):
        """NumPy says which elements the key picks, and PyTorch differentiates the picking."""
        places = np.arange(self.w.size).reshape(self.shape)[key]
        return _result(self.tensor.take(torch.tensor(np.array(places))))

    def __iter__(self):
        return iter([self[i] for i in range(len(self.w))])

    def detach(self):
        return Mat(self)

    def sum(self, axis=None, keepdims=False):
        return self._reduced(torch.sum, axis, keepdims)

    def mean(self, axis=None, keepdims=False):
        return self._reduced(torch.mean, axis, keepdims)

    def _reduced(self, function, axis, keepdims):
        shape = self.w.sum(axis, keepdims=keepdims).shape
        return _result(function(self.tensor, axis).reshape(shape))

    def reshape(self, *shape):
        return _result(self.tensor.reshape(self.w.reshape(*shape).shape))

    def transpose(self, *axes):
        order = np.ravel(axes).tolist() or list(reversed(range(self.w.ndim)))
        return _result(self.tensor.permute(order))


tanh = _of_operands(torch.tanh)
sigmoid = _of_operands(torch.sigmoid)
relu = _of_operands(torch.relu)
exp = _of_operands(torch.exp)
log = _of_operands(torch.log)
sqrt = _of_operands(torch.sqrt)
softplus = _of_operands(partial(functional.softplus, threshold=50))
log_sigmoid = _of_operands(functional.logsigmoid)
maximum = _of_operands(torch.maximum)
minimum = _of_operands(torch.minimum)


def where(condition, a, b):
    return _result(torch.where(torch.tensor(np.array(condition, bool)), *_tensors(a, b)))


def concatenate(mats, axis=0):
    return _result(torch.cat(_tensors(*mats), axis))


def stack(mats, axis=0):
    return _result(torch.stack(_tensors(*mats), axis))


def split(x, parts, axis=0):
    return [_result(part) for part in torch.tensor_split(x.tensor, parts, axis)]


def row_pluck(table, ids):
    return table[np.array(ids)]


def softmax(x, axis=-1):
    return _result(x.tensor.softmax(axis))


def log_softmax(x, axis=-1):
    return _result(x.tensor.log_softmax(axis))


def layer_norm(x, gain=None, bias=None, eps=1e-5):
    y = _result(functional.layer_norm(x.tensor, x.shape[-1:], eps=eps))
    return y * (1 if gain is None else gain) + (0 if bias is None else bias)


def cross_entropy(logits, targets, mask=None):
    targets = torch.tensor(np.array(targets, np.int64)).reshape(-1)
    rows = logits.tensor.reshape(len(targets), -1)
    losses = functional.cross_entropy(rows, targets, reduction="none")
    kept = torch.tensor(np.ones(len(targets)) if mask is None else np.ravel(mask)).to(rows.dtype)
    return _result((losses * kept).sum() / kept.sum().clamp(min=1))


def dropout(x, p, rng=None):
    """Only minirnn knows which mask a seed gives."""
    if _graph.get() is None:
        return x
    with minirnn.Graph():
        kept = minirnn.dropout(minirnn.Mat(np.ones(x.shape)), p, rng) != 0
    return x * (minirnn.to_numpy(kept) / (1 - p))


def watch(name, value):
    return value


def op(forward):
    """A user's op, whose own forward and backward are called on NumPy arrays."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, options, *tensors):
            y, context.rule = forward(*[x.detach().numpy() for x in tensors], **options)
            context.inputs, context.output_shape = tensors, np.shape(y)
            return torch.tensor(np.array(y)).to(tensors[0].dtype)

        @staticmethod
        def backward(context, dy):
            dxs = context.rule(dy.numpy())
            dxs = dxs if isinstance(dxs, tuple) else (dxs,)
            return None, *map(_gradient_for, context.inputs, dxs)

    def apply(*operands, **options):
        options = {name: np.array(value) for name, value in options.items()}
        return _result(Function.apply(options, *_tensors(*operands)))

    return apply


def _gradient_for(x, dx):
    return None if dx is None else torch.tensor(np.array(dx)).to(x.dtype).sum_to_size(x.shape)


def pointwise(name, f, slope):
    return op(lambda x: (f(x), lambda dy: dy * slope(x, f(x))))


def cell(gates, states=("h",), recurrent_bias=False, params=None):
    return lambda equations: SimpleNamespace(equations=equations, gates=gates, states=states)


def unroll(cell, xs, state, Wx, Wh, b, bh=None, *, params=None, lengths=None, **options):
    """Each sequence is run alone, on its own steps, so the padding is never read."""
    steps, batch, _ = xs.shape
    outputs, lasts = [], []
    for lane in range(batch):
        length = steps if lengths is None else int(lengths[lane])
        now = [part[lane : lane + 1] for part in state]
        hs = [Mat(np.zeros_like(now[0].w))] * steps
        for t in reversed(range(length)) if options.get("reverse") else range(length):
            x = split(xs[t, lane : lane + 1] @ Wx + b, cell.gates, 1)
            r = split(now[0] @ Wh + (0 if bh is None else bh), cell.gates, 1)
            now = cell.equations(x, r, now, **(params or {}))
            now = [now] if isinstance(now, Mat) else now
            hs[t] = now[0]
        outputs.append(stack(hs))
        lasts.append(now)
    return concatenate(outputs, 1), [concatenate(parts) for parts in zip(*lasts, strict=True)]


class _Solver:
    """One of PyTorch's optimizers, with minirnn's clipping, decay and schedule around it."""

    def __init__(self, make, params, lr, clip=None, clip_norm=None, weight_decay=0, schedule=None):
        self.mats = list({id(mat): mat for mat in params.values()}.values())
        self.weights = [torch.tensor(mat.w) for mat in self.mats]
        self.optimizer = make(self.weights, lr=lr)
        self.lr, self.clip, self.clip_norm = lr, clip, clip_norm
        self.weight_decay, self.schedule, self.t = weight_decay, schedule, 0

    def step(self):
        self.t += 1
        lr = self.lr * (self.schedule(self.t) if self.schedule else 1)
        self.optimizer.param_groups[0]["lr"] = lr
        norm = np.sqrt(sum(float((mat.dw**2).sum()) for mat in self.mats))
        scale = self.clip_norm / max(norm, self.clip_norm) if self.clip_norm else 1
        for mat, weight in zip(self.mats, self.weights, strict=True):
            weight.copy_(mat.tensor.detach())
            weight.grad = None
            if mat.has_gradient:
                weight.grad = torch.tensor(np.array(mat.dw)) * scale
                if self.clip:
                    weight.grad.clamp_(-self.clip, self.clip)
                weight *= 1 - lr * self.weight_decay
        self.optimizer.step()
        for mat, weight in zip(self.mats, self.weights, strict=True):
            mat.tensor.data.copy_(weight)
            mat.zero_grad()
        return SimpleNamespace(grad_norm=norm)

    def state_dict(self):
        return {"t": self.t, "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, saved):
        self.t = saved["t"]
        self.optimizer.load_state_dict(saved["optimizer"])


def Adam(params, lr, beta1=0.9, beta2=0.999, eps=1e-8, **common):
    return _Solver(partial(torch.optim.Adam, betas=(beta1, beta2), eps=eps), params, lr, **common)


def NAG(params, lr, momentum=0.9, l2=0, **common):
    """The two rules agree while the rate is constant."""
    make = partial(torch.optim.SGD, momentum=momentum, nesterov=momentum > 0, weight_decay=l2)
    return _Solver(make, params, lr, **common)


def RMSprop(params, lr, decay_rate, eps, **common):
    """The two rules agree if eps is too small to matter, and no element is clipped."""
    return _Solver(partial(torch.optim.RMSprop, alpha=decay_rate, eps=eps), params, lr, **common)

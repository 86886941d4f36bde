"""The benchmarks' training step in JAX: one jitted function that reuses its arguments' memory."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid
from work import CLIP, DECAY_RATE, EPS, LR, Shape


def lstm(x, r, state, vectors):
    i, f, g, o = jnp.split(x + r, 4, axis=1)
    c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
    return sigmoid(o) * jnp.tanh(c), c


def gru(x, r, state, vectors):
    x, r = jnp.split(x, 3, axis=1), jnp.split(r, 3, axis=1)
    n = jnp.tanh(x[2] + sigmoid(x[0] + r[0]) * r[2])
    return (n + sigmoid(x[1] + r[1]) * (state[0] - n),)


def mgu(x, r, state, vectors):
    x, r = jnp.split(x, 2, axis=1), jnp.split(r, 2, axis=1)
    f = sigmoid(x[0] + r[0])
    return (state[0] + f * (jnp.tanh(x[1] + f * r[1]) - state[0]),)


def rnn(x, r, state, vectors):
    return (jnp.tanh(x + r),)


def layer_norm(a, gain, bias):
    centred = a - a.mean(-1, keepdims=True)
    return gain * centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) + bias


def layernorm_lstm(x, r, state, vectors):
    gains, biases = 1 + vectors[:5], vectors[5:]
    gates = jnp.split(x + r, 4, axis=1)
    i, f, g, o = (layer_norm(a, gains[k], biases[k]) for k, a in enumerate(gates))
    c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
    return sigmoid(o) * jnp.tanh(layer_norm(c, gains[4], biases[4])), c


def peephole_lstm(x, r, state, vectors):
    i, f, g, o = jnp.split(x + r, 4, axis=1)
    i, f = sigmoid(i + vectors[0] * state[1]), sigmoid(f + vectors[1] * state[1])
    c = f * state[1] + i * jnp.tanh(g)
    return sigmoid(o + vectors[2] * c) * jnp.tanh(c), c


def min_gru(x, r, state, vectors):
    z, candidate = jnp.split(x, 2, axis=1)
    return (state[0] + sigmoid(z) * (candidate - state[0]),)


def training_step(shape: Shape) -> Callable[[], object]:
    cell = globals()[shape.cell]
    H, width = shape.hidden, shape.gates * shape.hidden
    rng = np.random.default_rng(0)

    def new(*size):
        return jnp.asarray(rng.uniform(-(H**-0.5), H**-0.5, size), jnp.float32)

    sizes = [shape.embed] + [H] * (shape.layers - 1)
    rows, count = 0 if cell is min_gru else H, {layernorm_lstm: 10, peephole_lstm: 3}.get(cell, 0)
    layers = [(new(size, width), new(rows, width), new(width), new(count, H)) for size in sizes]
    params = new(shape.vocab, shape.embed), layers, new(H, shape.vocab), new(shape.vocab)
    cache = jax.tree.map(jnp.zeros_like, params)
    states = 2 if shape.cell.endswith("lstm") else 1
    state = [tuple(jnp.zeros((shape.batch, H)) for _ in range(states)) for _ in sizes]
    inputs, targets = map(jnp.asarray, shape.tokens())

    def advance(Wh, vectors, state, x):
        state = cell(x, state[0] @ Wh if rows else None, state, vectors)
        return state, state[0]

    def loss(params, state, inputs, targets):
        embedding, layers, Wy, by = params
        xs, final = embedding[inputs], []
        for (Wx, Wh, b, vectors), start in zip(layers, state, strict=True):
            last, xs = jax.lax.scan(partial(advance, Wh, vectors), start, xs @ Wx + b)
            final.append(last)
        logp = jax.nn.log_softmax(xs.reshape(-1, H) @ Wy + by)
        return -jnp.take_along_axis(logp, targets.reshape(-1, 1), axis=1).mean(), final

    @partial(jax.jit, donate_argnums=(0, 1, 2))
    def update(params, cache, state, inputs, targets):
        grads, state = jax.grad(loss, has_aux=True)(params, state, inputs, targets)
        cache = jax.tree.map(lambda s, g: DECAY_RATE * s + (1 - DECAY_RATE) * g * g, cache, grads)
        params = jax.tree.map(
            lambda w, g, s: w - LR * g.clip(-CLIP, CLIP) / jnp.sqrt(s + EPS), params, grads, cache
        )
        return params, cache, state

    def step() -> None:
        nonlocal params, cache, state
        params, cache, state = jax.block_until_ready(update(params, cache, state, inputs, targets))

    return step

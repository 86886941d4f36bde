"""The benchmarks' training step in JAX: one jitted function that reuses its arguments' memory."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid
from work import CLIP, DECAY_RATE, EPS, LR, Shape


def lstm(x, r, state):
    i, f, g, o = jnp.split(x + r, 4, axis=1)
    c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
    return sigmoid(o) * jnp.tanh(c), c


def gru(x, r, state):
    x, r = jnp.split(x, 3, axis=1), jnp.split(r, 3, axis=1)
    n = jnp.tanh(x[2] + sigmoid(x[0] + r[0]) * r[2])
    return (n + sigmoid(x[1] + r[1]) * (state[0] - n),)


def mgu(x, r, state):
    x, r = jnp.split(x, 2, axis=1), jnp.split(r, 2, axis=1)
    f = sigmoid(x[0] + r[0])
    return (state[0] + f * (jnp.tanh(x[1] + f * r[1]) - state[0]),)


def rnn(x, r, state):
    return (jnp.tanh(x + r),)


def training_step(shape: Shape) -> Callable[[], object]:
    cell = {"lstm": lstm, "gru": gru, "mgu": mgu, "rnn": rnn}[shape.cell]
    H, width = shape.hidden, shape.gates * shape.hidden
    rng = np.random.default_rng(0)

    def new(*size):
        return jnp.asarray(rng.uniform(-(H**-0.5), H**-0.5, size), jnp.float32)

    sizes = [shape.embed] + [H] * (shape.layers - 1)
    layers = [(new(size, width), new(H, width), new(width)) for size in sizes]
    params = new(shape.vocab, shape.embed), layers, new(H, shape.vocab), new(shape.vocab)
    cache = jax.tree.map(jnp.zeros_like, params)
    states = 2 if cell is lstm else 1
    state = [tuple(jnp.zeros((shape.batch, H)) for _ in range(states)) for _ in sizes]
    inputs, targets = map(jnp.asarray, shape.tokens())

    def advance(Wh, state, x):
        state = cell(x, state[0] @ Wh, state)
        return state, state[0]

    def loss(params, state, inputs, targets):
        embedding, layers, Wy, by = params
        xs, final = embedding[inputs], []
        for (Wx, Wh, b), start in zip(layers, state, strict=True):
            last, xs = jax.lax.scan(partial(advance, Wh), start, xs @ Wx + b)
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

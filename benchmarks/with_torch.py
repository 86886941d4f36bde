"""The benchmarks' work in PyTorch."""

from collections.abc import Callable

import torch
import torch._inductor.config
from torch import nn
from torch.nn.functional import layer_norm
from work import (
    CHAIN,
    CLIP,
    DECAY_RATE,
    EPS,
    LANGUAGES,
    LETTERS,
    LR,
    NAME_EMBED,
    NAME_HIDDEN,
    SAMPLED,
    SCORED,
    STANDARD,
    VALIDATED,
    Shape,
    padded_names,
    text_ids,
    weights_and_gradients,
)

Work = Callable[[], object]
torch.set_flush_denormal(True)  # denormal numbers would slow it down


def mgu(x, r, state, vectors):
    (xf, xn), (rf, rn) = x.chunk(2, 1), r.chunk(2, 1)
    f = torch.sigmoid(xf + rf)
    return (torch.lerp(state[0], torch.tanh(torch.addcmul(xn, f, rn)), f),)


def layernorm_lstm(x, r, state, vectors):
    gains, biases, gain_c, bias_c = vectors
    a = (x + r).unflatten(1, gains.shape)  # all four gates are normalised in one call
    i, f, g, o = torch.addcmul(biases, gains, layer_norm(a, gain_c.shape)).unbind(1)
    c = torch.addcmul(f.sigmoid() * state[1], i.sigmoid(), g.tanh())
    return o.sigmoid() * layer_norm(c, gain_c.shape, gain_c, bias_c).tanh(), c


def peephole_lstm(x, r, state, vectors):
    (i, f, g, o), (peep_i, peep_f, peep_o) = (x + r).chunk(4, 1), vectors
    i, f = torch.addcmul(i, peep_i, state[1]), torch.addcmul(f, peep_f, state[1])
    c = torch.addcmul(f.sigmoid() * state[1], i.sigmoid(), g.tanh())
    return torch.addcmul(o, peep_o, c).sigmoid() * c.tanh(), c


class Loop(nn.Module):
    """A layer of a cell that PyTorch lacks, with its input projection hoisted out of the loop."""

    def __init__(self, inputs: int, shape: Shape, form: str) -> None:
        super().__init__()
        H, cell = shape.hidden, globals()[shape.cell]
        self.Wx, self.Wh = nn.Linear(inputs, shape.gates * H), nn.Linear(H, shape.gates * H, False)
        first = {
            "layernorm_lstm": [torch.ones(4, H), torch.zeros(4, H), torch.ones(H), torch.zeros(H)],
            "peephole_lstm": [torch.zeros(H) for _ in range(3)],
        }
        self.vectors = nn.ParameterList(first.get(shape.cell, []))
        self.cell = torch.compile(cell, dynamic=False) if form == "compiled" else cell
        self.zeros = [torch.zeros(shape.batch, H)] * (1 if cell is mgu else 2)

    def forward(self, xs, state):
        state, hs, vectors = state or [z.to(xs.device) for z in self.zeros], [], list(self.vectors)
        for x in self.Wx(xs).unbind():
            state = self.cell(x, self.Wh(state[0]), state, vectors)
            hs.append(state[0])
        return torch.stack(hs), state


def min_gru_loop(x, h):
    """The gates of all steps are computed at once, which leaves one call for each step."""
    z, candidates = x.chunk(2, 2)
    hs = []
    for z_t, candidate in zip(z.sigmoid().unbind(), candidates.unbind(), strict=True):
        hs.append(h := torch.lerp(h, candidate, z_t))
    return torch.stack(hs)


class MinGRU(nn.Module):
    def __init__(self, inputs: int, shape: Shape, form: str) -> None:
        super().__init__()
        self.Wx = nn.Linear(inputs, 2 * shape.hidden)
        self.loop = (
            torch.compile(min_gru_loop, dynamic=False) if form == "compiled" else min_gru_loop
        )
        self.zeros = torch.zeros(shape.batch, shape.hidden)

    def forward(self, xs, state):
        hs = self.loop(self.Wx(xs), state[0] if state else self.zeros)
        return hs, [hs[-1]]


class Stack(nn.ModuleList):
    def __init__(self, shape: Shape, form: str) -> None:
        kind = MinGRU if shape.cell == "min_gru" else Loop
        sizes = [shape.embed] + [shape.hidden] * (shape.layers - 1)
        super().__init__(kind(size, shape, form) for size in sizes)

    def forward(self, xs, state):
        each, last = len(state or ()) // len(self), ()
        for i, layer in enumerate(self):
            xs, own = layer(xs, state and state[i * each : (i + 1) * each])
            last += tuple(own)
        return xs, last


class CharRNN(nn.Module):
    def __init__(self, shape: Shape, form: str = "eager") -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocab, shape.embed)
        if kind := {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}.get(shape.cell):
            self.recurrent = kind(shape.embed, shape.hidden, shape.layers)
        else:
            self.recurrent = Stack(shape, form)
        self.output = nn.Linear(shape.hidden, shape.vocab)

    def forward(self, inputs, state):
        hs, state = self.recurrent(self.embedding(inputs), state)
        return self.output(hs), state

    def loss(self, inputs, targets, state):
        logits, state = self(inputs, state)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
        return loss, tuple(s.detach() for s in state) if type(state) is tuple else state.detach()


def training_step(
    shape: Shape,
    bfloat16: bool = False,
    device: str = "cpu",
    capturable: bool = False,
    form: str = "eager",
) -> Work:
    if bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        torch.backends.mkldnn.enabled = False  # its LSTM would refuse, on such a processor
    model = CharRNN(shape, form).to(device)
    params = list(model.parameters())
    solver = torch.optim.RMSprop(params, LR, DECAY_RATE, EPS, foreach=True, capturable=capturable)
    inputs, targets = (torch.tensor(ids, device=device) for ids in shape.tokens())
    state = None

    def step() -> None:
        nonlocal state
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss, state = model.loss(inputs, targets, state)
        loss.backward()
        nn.utils.clip_grad_value_(params, CLIP, foreach=True)
        solver.step()
        solver.zero_grad()

    return step


def compiled_step(shape: Shape) -> Work:
    """With torch.compile on the cell. The benchmark's process may not start any of its own."""
    torch._inductor.config.compile_threads = 1
    step = training_step(shape, form="compiled")
    step()  # the first step has no state, so the second compiles again
    return step


def name_classifier() -> Work:
    embedding, output = nn.Embedding(LETTERS, NAME_EMBED), nn.Linear(2 * NAME_HIDDEN, LANGUAGES)
    both_ways = nn.LSTM(NAME_EMBED, NAME_HIDDEN, bidirectional=True)
    params = list(nn.ModuleList([embedding, both_ways, output]).parameters())
    solver = torch.optim.RMSprop(params, LR, DECAY_RATE, EPS, foreach=True)
    letters, lengths, classes = map(torch.from_numpy, padded_names())
    order = lengths.argsort(descending=True)  # beforehand, so that packing need not sort
    letters, lengths, classes = letters[:, order], lengths[order], classes[order]

    def step() -> None:
        packed = nn.utils.rnn.pack_padded_sequence(embedding(letters), lengths)
        _, (h, _) = both_ways(packed)
        nn.functional.cross_entropy(output(torch.cat([h[0], h[1]], 1)), classes).backward()
        nn.utils.clip_grad_value_(params, CLIP, foreach=True)
        solver.step()
        solver.zero_grad()

    return step


def sampling(form: str) -> Work:
    model = CharRNN(STANDARD)
    cells = [nn.LSTMCell(size, STANDARD.hidden) for size in (STANDARD.embed, STANDARD.hidden)]

    def through_cells(token, state):
        first = cells[0](model.embedding(token[0]), state and state[0])
        second = cells[1](first[0], state and state[1])
        return model.output(second[0]), (first, second)

    step = through_cells if form == "LSTMCell" else model

    @torch.inference_mode()
    def sample() -> None:
        token, state = torch.zeros(1, 1, dtype=torch.long), None
        for _ in range(SAMPLED):
            logits, state = step(token, state)
            token = torch.multinomial(logits.view(1, -1).softmax(1), 1)

    return sample


def reading(count: int, lanes: int, seq: int) -> Work:
    model = CharRNN(STANDARD)
    ids = torch.from_numpy(text_ids(count))
    inputs, targets = (x[: count // lanes * lanes].view(lanes, -1).T for x in (ids[:-1], ids[1:]))

    @torch.inference_mode()
    def read() -> None:
        state = None
        for window in zip(inputs.split(seq), targets.split(seq), strict=True):
            _, state = model.loss(*window, state)

    return read


def scoring() -> Work:
    return reading(SCORED, 1, 4096)


def validation(lanes: int) -> Work:
    return reading(VALIDATED, lanes, 4096 // lanes)


def op_chain() -> Work:
    a, b = (torch.full((4, 4), value, requires_grad=True) for value in (0.1, 0.5))

    def chain() -> None:
        x = a
        for _ in range(CHAIN // 4):
            x = torch.tanh((x @ a) * b + b)
        x.sum().backward()

    return chain


def solver_step(name: str, hidden: int, form: str) -> Work:
    """A form that ends in "with the norm" also measures the gradient, as minirnn's step does."""
    params = []
    for w, gradient in weights_and_gradients(hidden):
        params.append(nn.Parameter(torch.from_numpy(w)))
        params[-1].grad = torch.from_numpy(gradient)
    options = {"foreach": False} if form.startswith("loop") else {form.split()[0]: True}
    if name == "NAG":
        solver = torch.optim.SGD(params, LR, momentum=0.9, nesterov=True, **options)
    else:
        solver = getattr(torch.optim, name)(params, LR, **options)

    def guarded_step() -> None:
        if nn.utils.get_total_norm([p.grad for p in params], foreach=True).isfinite():
            solver.step()

    return guarded_step if form.endswith("with the norm") else solver.step

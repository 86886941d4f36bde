"""Writes random cells, and random uses of them."""

import re

from programs import formulas
from programs.judge import indented

# What a cell may read from outside, and how that is changed between two calls.
OUTSIDE = """
from types import SimpleNamespace

GAIN, SHIFT, settings = 0.5, 0.25, SimpleNamespace(gain=1.5, squash=m.tanh)
ARRAY, COUNTS, FLAGS = normal(1, H), whole(2, 3, H), normal(3, H) > 0
VECTOR, SCALAR = m.Mat(normal(4, H), dtype), m.Mat(0.7, dtype)

def shifted(a):
    return a + SHIFT

@m.op
def clip_gradient(a):
    return a * 1, lambda dy: np.maximum(dy, -0.1)
"""
CHANGES = {
    "GAIN": "GAIN = -0.8",
    "settings.gain": "settings.gain = 0.3",
    "settings.squash": "settings.squash = m.sigmoid",
    "shifted": "SHIFT = -0.6",
    "ARRAY": "ARRAY *= -0.5",
    "FLAGS": "FLAGS[:] = ~FLAGS",
    "VECTOR": "VECTOR.w = m.Mat(normal(5, H), dtype).w",
}

# {a}, {b} and {c} may be learned vectors, or sums over the units. g0 is always (B, H).
COMPILED = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} * m.sigmoid({b})",
    "{a} / (1 + {b} * {b})",
    "1 - {a}",
    "-{a}",
    "{a} * np.float64(0.3)",
    "2 / (2 + m.tanh({a}))",
    "m.tanh({a}) ** 3",
    "(1 + {a} * {a}) ** -0.5",
    "m.exp(m.tanh({a}))",
    "m.log(1 + {a} ** 2)",
    "m.relu({a} - 0.137)",
    "m.sqrt(1 + {a} * {a})",
    "m.softplus({a})",
    "m.log_sigmoid({a})",
    "abs({a} - 0.137)",
    "m.softplus(100 * {a}) / 100",
    "m.log(m.sigmoid({a} - 30)) + 30",
    "m.maximum({a}, {b} + 0.137)",
    "m.minimum(0.411, {a})",
    "m.maximum({a}, {a})",
    "m.where({a} > 0.137, {b}, {c})",
    "m.where({a} <= {b} + 0.137, 1, {c})",
    "{a} * ({b} > 0.137)",
    "{a} * (({b} > 0.137) & ({c} < 0.411))",
    "{a}.detach() * {b}",
    "m.watch('seen', {a})",
    "own_op({a}, g0)",
    "own_op(g0, {a})",
    "own_op(g0, g0)",
    "own_function({a} - g0)",
]
OVER_THE_UNITS = [
    "{a}.mean(-1, keepdims=True)",
    "m.tanh({a}.sum(-1, keepdims=True))",
    "{a} - {a}.mean(-1, keepdims=True)",
    "{a} * m.tanh({b}.sum(axis=-1, keepdims=True))",
    "{a} / m.sqrt(({a} * {a}).mean(-1, keepdims=True) + 0.1)",
    "m.layer_norm({a}, eps=0.1)",
    "m.layer_norm({a}, {b}, {c}, 0.1)",
    "{a}.mean(-1, keepdims=True).sum(-1, keepdims=True)",
]
FROM_OUTSIDE = [
    "sum([GAIN * each for each in ({a}, {b})])",
    "{a} * settings.gain",
    "settings.squash({a})",
    "shifted({a})",
    "{a} * ARRAY",
    "COUNTS - {a}",
    "m.where(FLAGS, {a}, {b})",
    "{a} * VECTOR",
    "m.sigmoid(VECTOR) + {a}",
    "{a} * SCALAR",
    "{a} + m.tanh(SCALAR * VECTOR)",
    "{a} + VECTOR.sum(-1, keepdims=True) / H",
    "{a} * VECTOR.detach() + VECTOR",
]
RANDOM = ["m.dropout({a} + g0, 0.3)", "m.where(m.dropout(g0 * 0 + 1, 0.5) > 0, {a}, {b})"]
DOUBTFUL = [
    "{a} * (({b} > 0.137) + ({c} >= 0.137))",
    "{a} * (1 - ({b} > 0.137))",
    "{a} * ~({b} > 0.137)",
    "{a} + ({b} > 0.137).astype(int)",
    "m.Mat({a}) * {b}",
    "{a} * {b}.w",
    "own_function({a})",
    "{a} / {b}.shape[-1]",
    "{a} * len({b}.shape)",
    "m.softmax({a})",
    "{a} * len({b}.w.shape)",
    "{a}[..., ::-1]",
    "{a}[..., :1] * {b}",
    "x[0] @ np.eye(H)[::-1]",
    "x[0].sum(1, keepdims=True) / H",
    "x[0].mean(-1)[:, None]",
    "{a} + VECTOR.mean()",
    "{a} + VECTOR[0]",
    "{a} * m.dropout(VECTOR, 0.3)",
    "m.dropout({a}.mean(-1, keepdims=True), 0.3)",
    "{a} * ARRAY.tolist()",
    "{a} * ARRAY[None]",
    "{a} * ARRAY[:1]",
]
# These can make a sequence depend on the others in its batch, which PyTorch's twin runs apart.
ACROSS_THE_BATCH = [
    "{a} * clip_gradient(VECTOR)",
    "{a} - x[0].mean(0, keepdims=True)",
    "{a} * x[0].mean()",
    "{a} / len(x[0])",
]


class RandomCell:
    """The source of a cell named `mine`. A doubtful one has a line that need not compile."""

    def __init__(self, dice, doubtful=False, alone=True):
        self.dice = dice
        self.gates, self.states = dice.randint(1, 4), dice.choice([1, 1, 2, 2, 3])
        self.recurrent_bias = dice.chance(0.3)
        self.params = dice.sample(["gain", "leak"], dice.choice([0, 0, 1, 2]))
        in_an_op = doubtful and dice.chance(0.5)
        body = self.body(doubtful and not in_an_op, in_an_op, alone)
        self.equations = "\n".join(body)

        first_values = {"gain": "1.0", "leak": "lambda rng, H: rng.uniform(-1, 1, H)"}
        params = ", ".join(f"{name!r}: {first_values[name]}" for name in self.params)
        options = f"{self.gates}, {('h', 'c', 'n')[: self.states]}, {self.recurrent_bias}"
        options += f", params={{{params}}}" if params else ""
        arguments = ", ".join(["x", "r", "state", *self.params])
        lines = [OUTSIDE, *self.own_ops(in_an_op, alone), f"@m.cell({options})"]
        self.source = "\n".join([*lines, f"def mine({arguments}):", *indented(body), ""])

    def own_ops(self, doubtful, alone):
        """The gradients need not be the true ones: every way of running must use those given."""
        fill, choices = self.dice.fill, formulas.DOUBTFUL if doubtful else formulas.COMPILED
        if alone:
            choices = [each for each in choices if not re.search(r"\.(size|mean|max)\b", each)]
        lines = []
        if "own_op" in self.equations:
            value = fill(choices, ["a", "b"])
            slopes = [fill(formulas.COMPILED, ["a", "b", "y"]) for _ in range(2)]
            second = self.dice.choice([f"dy * np.tanh({slopes[1]})", "dy", "None"])
            lines += [
                "@m.op",
                "def own_op(a, b):",
                f"    y = 0.5 * a + 0.1 * b + ({value})",
                f"    return y, lambda dy: (dy * np.tanh({slopes[0]}), {second})",
                "",
            ]
        if "own_function" in self.equations:
            value, slope = fill(formulas.COMPILED, ["x"]), fill(formulas.COMPILED, ["x", "y"])
            lines += [f"own_function = m.pointwise('own', lambda x: {value}, lambda x, y: {slope})"]
        return lines

    def body(self, doubtful, doubtful_op, alone):
        dice = self.dice
        names = [*self.params, *[f"state[{i}]" for i in range(self.states)]]
        lines = []
        reads_r = dice.chance(0.8)
        for gate in range(self.gates):
            forms = ["x[{0}] + r[{0}]", "x[{0}] + r[{0}]", "x[{0}] * r[{0}]", "r[{0}]", "x[{0}]"]
            lines.append(f"g{gate} = " + dice.choice(forms if reads_r else ["x[{0}]"]).format(gate))
            names.append(f"g{gate}")
        dice.shuffle(names)

        families = [COMPILED] * 4 + dice.sample([OVER_THE_UNITS, FROM_OUTSIDE] * 2 + [RANDOM], 2)
        steps = dice.choices(families, k=dice.randint(2, 9))
        if doubtful:
            steps.append(DOUBTFUL if alone else DOUBTFUL + ACROSS_THE_BATCH)
        if doubtful_op:
            steps.append(["own_op({a}, {b})"])
        for number, templates in enumerate(steps):
            lines.append(f"v{number} = {dice.fill(templates, names)}")
            names.append(f"v{number}")

        # g0 gives a state its full shape, and tanh keeps it from growing.
        loose = [name for name in names if name[0] == "v" and "\n".join(lines).count(name) == 1]
        lines.append(f"h = m.tanh(g0 + 0.5 * ({' + '.join(loose)}))")
        forms = ["m.tanh(g0 - {a})", "0.5 * state[-1] + m.tanh({a})", "state[0]", "h", "x[0]"]
        others = [dice.fill(forms, names) for _ in range(self.states - 1)]
        return [*lines, f"return {', '.join(['h', *others])}"]

    def use(self, dtype, through_a_layer):
        """A program that runs the cell forward and backward, before and after a change outside."""
        dice = self.dice
        T, B, D = dice.choice([1, 2, 3, 6]), dice.choice([1, 2, 3, 5, 9, 17]), dice.randint(1, 5)
        H = dice.choice([1, 2, 3, 7, 8, 16, 17, 33, B])
        lengths = [dice.randint(1, T) for _ in range(B)] if dice.chance(0.5) else None
        options = f"lengths={lengths}, " if lengths else ""
        options += "reverse=True" if dice.chance(0.4) else ""

        lines = [f"T, B, D, H, dtype = {T}, {B}, {D}, {H}, {dtype!r}", self.source]
        lines.append(f"inputs = {dice.normal('T', 'B', 'D')}")
        if lengths:
            lines.append(f"inputs[np.arange(T)[:, None] >= {lengths}] = np.nan")
        lines.append("xs = m.Mat(inputs, dtype)")
        lines.append(f"start = [m.Mat(normal(i, B, H), dtype) for i in range({self.states})]")
        lines += self.layer(options) if through_a_layer else self.function(options)
        lines.append(
            "mats |= {'xs': xs, 'VECTOR': VECTOR, 'SCALAR': SCALAR} | dict(enumerate(start))"
        )

        terms = [f"(hs * {dice.normal('T', 'B', 'H')}).sum()"]
        terms += [f"(last[{i}] * {dice.normal('B', 'H')}).sum()" for i in range(self.states)]
        loss = " + ".join(dice.sample(terms, dice.randint(1, len(terms))))
        changes = [change for name, change in CHANGES.items() if name in self.equations]
        lines.append(TRAINING.format(loss=loss, changes="; ".join(changes) or "pass"))
        return "\n".join(lines)

    def layer(self, options):
        state = self.dice.choice(["start", "tuple(start)", "None"])
        return [
            "layer = m.Recurrent(D, H, mine, seed=0, dtype=dtype, fused=fused)",
            "mats = dict(layer.params())",
            f"forward = lambda: layer(xs, {state}, {options})",
        ]

    def function(self, options):
        width = f"{self.gates} * H"
        shapes = {"Wx": ("D", width), "Wh": ("H", width), "b": (width,)}
        shapes |= {"bh": (width,)} if self.recurrent_bias else {}
        arguments = ", ".join(shapes)
        shapes |= dict.fromkeys(self.params, ("H",))
        if self.params:
            arguments += f", params=dict({', '.join(f'{name}={name}' for name in self.params)})"
        if "dropout" in self.equations:
            arguments += ", rng=np.random.default_rng(0)"
        lines = [
            f"{name} = m.Mat({self.dice.normal(*shape)} / (2 + H) ** 0.5, dtype)"
            for name, shape in shapes.items()
        ]
        return [
            *lines,
            f"mats = dict({', '.join(f'{name}={name}' for name in shapes)})",
            "run = m.scan if fused else m.unroll",
            f"forward = lambda: run(mine, xs, start, {arguments}, {options})",
        ]


TRAINING = """
for turn in range(2):
    keep(f'evaluated hs {{turn}}', forward()[0])
    with m.Graph() as graph:
        hs, last = forward()
        recorded = len(graph.tape)
        loss = {loss}
    graph.backward(loss)
    for i, x in enumerate([hs, *last]):
        keep(f'output {{i}} {{turn}}', x)
    for name, x in mats.items():
        keep(f'gradient of {{name}} {{turn}}', x.dw)
    {changes}"""

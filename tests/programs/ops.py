"""Writes random programs of ops. Each line is tried on PyTorch, and dropped if it fails there."""

import re
from contextlib import contextmanager

import numpy as np

from programs.judge import run_on_torch

OWN_OPS = """
from concurrent.futures import ThreadPoolExecutor

def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()

@m.op
def hypot(a, b):
    b = np.asarray(b)  # a constant may be a list
    y = np.sqrt(1 + a * a + b * b)
    return y, lambda dy: (dy * a / y, dy * b / y)

@m.op
def scaled(x, by):
    return x * by, lambda dy: dy * by

@m.op
def same(x):
    return x, lambda dy: dy

@m.op
def step(x):
    return x > 0.137, lambda dy: dy

@m.op
def rounded(x):
    return (3.7 * x + 0.137).astype(int), lambda dy: 3.7 * dy

sine = m.pointwise("sine", np.sin, lambda x, y: np.cos(x))
"""

# In a template, {a}, {b} and {c} are Mats, and {k} is a constant that broadcasts with {a}.
POINTWISE = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} * {a}",
    "{a} / (1 + {b} * {b})",
    "-{a}",
    "{a} + {k}",
    "{k} - {a}",
    "{a} * {k}",
    "{k} * {a}",
    "{a} / {k}",
    "{k} / (2 + m.tanh({a}))",
    "{a} ** 2",
    "{a} ** 0",
    "{a} ** 1",
    "{a} ** np.int64(3)",
    "m.exp(m.tanh({a})) ** -1.5",
    "m.tanh({a})",
    "m.sigmoid({a})",
    "m.relu({a} - 0.137)",
    "abs({a} - 0.137)",
    "m.log(1 + {a} * {a})",
    "m.sqrt(1 + {a} * {a})",
    "m.log(m.sigmoid({a} - 30))",
    "m.softplus({a})",
    "m.softplus(40 * {a}) / 40",
    "m.log_sigmoid(40 * {a}) / 40",
    "m.maximum({a}, {b} + 0.137)",
    "m.minimum({a} + 0.137, {k})",
    "m.maximum({k}, {a} + 0.137)",
    "m.where({a} > 0.137, {b}, {c})",
    "m.where({k}, {a}, 0)",
    "m.where({a} < 0.137, {k}, {a})",
    "{a} * ({b} > 0.137)",
    "{a} * ({a} * 0 + 0.1 == [0.1])",
    "{a}.detach() * {b}",
    "m.Mat({a}) + {b}",
    "m.dropout({a}, 0.3, np.random.default_rng(5))",
    "m.dropout({a}, 0)",
    "hypot({a}, {b})",
    "hypot({a}, {k})",
    "scaled({a}, by={k})",
    "sine({a})",
    "same({a})",
    "step({a})",
    "rounded({a})",
]
# {axis} is an axis of {a}, {axes} lists some of them, and {order} lists them all.
SHAPED = [
    "{a} @ {b}",
    "{a} @ {b}.T",
    "{a}.T @ {a}",
    "{a} @ {k}",
    "{k} @ {a}.T",
    "{a}.T",
    "{a}.sum()",
    "{a}.sum({axis})",
    "{a}.sum({axes}, keepdims=True)",
    "{a}.sum({axes})",
    "{a}.mean()",
    "{a}.mean({axis}, keepdims=True)",
    "{a}.mean(axis={axes})",
    "{a}.reshape(-1)",
    "{a}.reshape(1, -1)",
    "{a}.reshape({a}.shape[::-1])",
    "{a}.transpose({order})",
    "{a}.transpose(*{order})",
    "m.softmax({a}, {axis})",
    "m.log_softmax({a}, axis={axis})",
    "m.layer_norm({a}, eps=0.1)",
    "m.layer_norm({a}, {b}, {k}, 0.1)",
    "m.concatenate([{a}, {b}, {a}], {axis})",
    "m.concatenate([{k}, {a}], {axis})",
    "m.stack([{a}, {b}], {axis})",
    "m.stack([{a}, {k}, {a}])",
    "m.stack(list({a})[::-1])",
    "m.split({a}, [1], {axis})[1]",
    "sum(m.split({a}, {a}.shape[{axis}], {axis}))",
    "sum({a})",
]


class Writer:
    def __init__(self, dice):
        self.dice = dice
        self.lines, self.depth = [OWN_OPS], 0
        self.variables = run_on_torch(OWN_OPS)
        self.precision = dice.choice(["float64", "float64", "float32"])  # the lowest that is used
        self.reads = {}  # for each variable, all those that it was computed from
        self.edits = []  # lines that change a constant in place
        self.leaves = []
        for _ in range(dice.randint(2, 4)):
            self.add_leaf()

    @property
    def source(self):
        return "\n".join(self.lines)

    def write(self, *lines):
        self.lines += ["    " * self.depth + line for line in lines]

    def define(self, letter, expression):
        """Give the expression a name, or raise ValueError if it is of no use."""
        try:
            value = eval(expression, self.variables)
        except (IndexError, RuntimeError, TypeError) as error:
            raise ValueError(expression) from error
        if letter == "v" and not (0 < value.w.size < 200 and np.abs(value.w).max() < 50):
            raise ValueError(expression)
        name = f"{letter}{len(self.reads)}"
        self.variables[name] = value
        operands = re.findall(r"\b[a-z]\d+\b", expression)
        self.reads[name] = set(operands).union(*[self.reads[each] for each in operands])
        self.write(f"{name} = {expression}")
        return name

    def add_leaf(self):
        dice = self.dice
        shape, dtype = dice.shape(), dice.choice([self.precision, self.precision, "float64"])
        self.leaves.append(self.define("p", f"m.Mat({dice.normal(*shape)}, {dtype!r})"))
        if shape and dice.chance(0.3):  # a view that is made outside a graph is an input too
            view = dice.choice([".T", "[::-1]", "[0]", ".detach()", ".reshape(-1)"])
            self.leaves.append(self.define("p", self.leaves[-1] + view))

    def editable(self, array, new_values):
        """Name an array or the same numbers as a list, and plan to overwrite them."""
        if self.dice.chance(0.3) and np.ndim(eval(array, self.variables)):
            name = self.define("k", f"{array}.tolist()")
            self.edits.append(f"{name}[:] = {new_values}.tolist()")
        else:
            name = self.define("k", f"np.array({array})")
            self.edits.append(f"{name}[...] = {new_values}")
        return name

    def constant(self, shape):
        dice = self.dice
        if dice.chance(0.25):
            return dice.choice(["2", "-0.7", "True", "np.float64(1.3)", "np.int8(3)", "np.True_"])
        if dice.chance(0.4):
            shape = [dice.choice([1, size]) for size in shape[dice.randint(0, len(shape)) :]]
        dtype = dice.choice(["float64", "float32", "float16", "int64", "uint8", "bool"])
        array = f"({dice.whole(3, *shape)} * 1.5).astype({dtype!r})"
        return self.editable(array, dice.whole(2, *shape))

    def ids(self, below, shape):
        dtype = self.dice.choice(["int64", "int32", "uint8"])
        array = f"{self.dice.whole(below, *shape)}.astype({dtype!r})"
        return self.editable(array, self.dice.whole(below, *shape))

    def mask(self, shape):
        return self.editable(
            f"({self.dice.normal(*shape)} > -0.5)", f"({self.dice.normal(*shape)} > 0)"
        )

    def key(self, size):
        """An index for one axis."""
        kind = self.dice.choice(["plain", "plain", "ids", "ids", "mask", "bound"])
        if kind == "ids":
            return self.ids(size, self.dice.shape(ranks=(0, 1, 1, 2)))
        if kind == "mask":
            return self.mask([size])
        if kind == "bound":
            return self.ids(size, ()) + ":"
        return self.dice.choice(["0", "-1", ":", "::-1", "1:", "::2", "None", "...", "[0, 0, -1]"])

    def expression(self, mats):
        dice = self.dice
        a = dice.recent(mats)
        shape = self.variables[a].shape
        kind = dice.choices(["template", "index", "mask", "pluck", "loss"], [30, 6, 1, 1, 2])[0]
        if kind == "index":
            keys = [self.key(size) for size in shape[: dice.randint(1, 3)]]
            return f"{a}[{', '.join(keys) or dice.choice(['()', '...', 'None'])}]"
        if kind == "mask":
            return f"{a}[{self.mask(shape)}]"
        if kind == "pluck" and len(shape) == 2:
            return f"m.row_pluck({a}, {self.ids(shape[0], dice.shape())})"
        if kind == "loss" and shape:
            mask = self.mask(shape[:-1]) if dice.chance(0.5) else None
            return f"m.cross_entropy({a}, {self.ids(shape[-1], shape[:-1])}, {mask})"

        template = dice.choice(dice.choice([POINTWISE, SHAPED]))
        order = [axis - dice.choice([0, len(shape)]) for axis in range(len(shape))]
        dice.shuffle(order)
        if not shape and re.search("ax[ie]s|order|layer_norm", template):
            raise ValueError("a single number has no axis")
        return template.format(
            a=a,
            b=dice.recent(mats),
            c=dice.choice(mats),
            k=self.constant(shape) if "{k}" in template else None,
            axis=order and order[0],
            axes=tuple(order[:2]),
            order=order,
        )

    def add_ops(self, mats, count):
        """Append to `mats` the names of new ones, computed from them."""
        wanted = len(mats) + count
        while len(mats) < wanted:
            lines, edits = len(self.lines), len(self.edits)
            try:
                mats.append(self.define("v", self.expression(mats)))
                self.write(f"keep({mats[-1]!r}, {mats[-1]})")
            except ValueError:
                del self.lines[lines:], self.edits[edits:]
            while self.edits and self.dice.chance(0.8):
                self.write(self.edits.pop())

    @contextmanager
    def block(self, first_line):
        self.write(first_line)
        self.depth += 1
        yield
        self.depth -= 1

    def add_loss(self, mats):
        """A loss that weighs each element of the last Mat, and of some others, differently."""
        terms = [
            f"({name} * {self.dice.normal(*self.variables[name].shape)}).sum()"
            for name in [mats[-1], *self.dice.sample(mats, 2)]
        ]
        return self.define("l", " + ".join(terms))

    def add_graph(self, graph, inputs):
        """Record a graph. Returns the name of its loss, and the names of its Mats."""
        mats = list(inputs)
        with self.block(f"with m.Graph() as {graph}:"):
            self.add_ops(mats, self.dice.randint(1, 7))
            return self.add_loss(mats), mats

    def keep_gradients(self, mats):
        self.write(*[f"keep('{name}.dw', {name}.dw)" for name in dict.fromkeys(mats)])

"""Writes random solver rules, and awkward sets of parameters to train."""

from programs import formulas
from programs.judge import indented

# What a rule does with a formula {f}. {slot} is one of its two slots.
STATEMENTS = [
    "state[{slot}] += 0.1 * ({f} - state[{slot}])",
    "state[{slot}] *= 0.9",
    "state[{slot}] = 0.5 * np.tanh({f})",
    "state[{slot}][...] = np.tanh({f})",
    "w -= lr * np.tanh({f})",
    "w *= 1 - lr / 3",
    "w[...] = w - lr * np.tanh({f})",
    "w -= lr / self.t * np.tanh({f})",
    "w += lr * (1 - 0.9**self.t) * np.tanh({f})",
    "if self.t % 2: w -= lr * np.tanh({f})",
    "w -= SETTINGS['rate'] * np.tanh({f})",
]
DOUBTFUL_STATEMENTS = [
    "state['m'], state['v'] = state['v'], state['m']",
    "state[{slot}] = g",
    "g *= 0.5",
    "state[{slot}] = w.copy()",
    "state[{slot}][...] = g > 0.137",
    "w[g > 0.137] *= 0.5",
    "np.subtract(w, lr * np.tanh({f}), out=w)",
    "np.clip(w, -0.9, 0.9, out=w)",
    "np.add(w, 0.1, out=w, where=g > 0.137)",
    "np.copyto(w, 0.9 * w)",
    "view = w[...]; view *= 0.9",
    "alias = w.astype(w.dtype, copy=False); alias *= 0.9",
    "copy = w.astype(w.dtype); copy *= 0.5; w -= lr * copy",
    "old = +w; w *= 0.9; w += 0.1 * old",
    "if len(w.shape) > 1: w *= 0.9",
    "if w.ndim > 1: w *= 0.9",
    "if state is self.state.get('p0'): w *= 0.9",
    "self.calls += 1; w -= 0.01 * self.calls",
    "w -= lr * self.rng.normal()",
    "if self.t > 1: w -= lr * self.rng.normal()",
    "if w is params['p0'].w: w *= 0.9",
    "w -= lr * self.rng.normal(size=w.shape).sum()",
]


def random_rule(dice, doubtful):
    """The source of a solver named `Mine`. A doubtful one has a line that need not compile."""
    names, lines = ["state['m']", "state['v']", "w", "g"], []
    count = dice.randint(2, 6)
    odd_one = dice.randrange(count) if doubtful else None
    for number in range(count):
        in_the_formula = number == odd_one and dice.chance(0.6)
        formula = dice.fill(formulas.DOUBTFUL if in_the_formula else formulas.COMPILED, names)
        lines.append(f"f{number} = {formula}")
        names.append(f"f{number}")
        odd_statement = number == odd_one and not in_the_formula
        statements = DOUBTFUL_STATEMENTS if odd_statement else STATEMENTS
        lines.append(dice.fill(statements, names, f=names[-1], slot=dice.choice(["'m'", "'v'"])))
    lines.append(f"w -= lr * np.tanh(g + state['m'] - state['v'] + {' + '.join(names[4:])})")
    return RULE.format(body="\n".join(indented(indented(lines))))


RULE = """
SETTINGS = {{'rate': 0.1}}

class Mine(m.Solver):
    slots = ('m', 'v')
    pointwise = pointwise
    calls, rng = 0, np.random.default_rng(0)

    def update(self, w, g, state, lr):
{body}
"""


def common_options(dice, clip=True, schedule=True):
    choices = {
        "clip": [None, 0.4] if clip else [None],
        "clip_norm": [None, 0.5, 100],
        "weight_decay": [0, 0.3],
        "schedule": [None, "lambda t: 1 / t"] if schedule else [None],
    }
    return ", ".join(f"{name}={dice.choice(values)}" for name, values in choices.items())


def parameters(dice, dtypes):
    """Lines that fill the dict `params`, and each parameter's shape."""
    lines, shapes = ["params = {}"], {}
    for number in range(dice.randint(1, 5)):
        name, shape = f"p{number}", dice.shape(sizes=(1, 2, 3, 5, 17))
        dtype = dice.choice(dtypes)
        forms = [f"m.Mat({dice.normal(*shape)}, {dtype!r})"] * 2
        forms.append(f"m.Mat({dice.normal(*shape[::-1])}, {dtype!r}).T")
        forms.append(f"m.Mat({dice.normal(*shape, 2)}, {dtype!r})[..., 1]")
        if shape:
            forms.append(f"m.Mat({dice.normal(*shape)}, {dtype!r})[::-1]")
        lines.append(f"params[{name!r}] = {name} = {dice.choice(forms)}")
        if dice.chance(0.2):
            lines.append(f"params['also {name}'] = {name}")
        shapes[name] = shape
    return lines, shapes


def training(dice, solver, dtypes, between=()):
    """A few steps, in each of which the loss uses only some of the parameters."""
    lines, shapes = parameters(dice, dtypes)
    lines += [f"make = lambda: {solver}", "solver = make()"]
    names = list(shapes)
    usable = names[:-1] if len(names) > 1 and dice.chance(0.3) else names
    for step in range(dice.randint(2, 6)):
        used = [name for name in usable if dice.chance(0.7)] or usable[:1]
        terms = [f"(m.tanh({name}) * {dice.normal(*shapes[name])}).sum()" for name in used]
        terms.append(f"{dice.choice(names)}.detach().mean()")
        lines += ["", "with m.Graph() as graph:", f"    loss = {' + '.join(terms)}"]
        lines.append("graph.backward(loss)")
        if dice.chance(0.4):
            lines.append(f"keep('gradient {step}', {dice.choice(names)}.dw)")
        lines.append(f"keep('norm {step}', np.float64(solver.step().grad_norm))")
        lines.append(f"for name, p in params.items(): keep(f'{{name}} {step}', p)")
        if dice.chance(0.2):
            lines.append("saved, solver = solver.state_dict(), make()")
            lines.append("solver.load_state_dict(saved)")
        if dice.chance(0.2):
            name = dice.choice(names)
            lines.append(f"{name}.w = {name}.w.clip(-0.9, 0.9)")
        if between and dice.chance(0.3):
            lines.append(dice.choice(between))
    return "\n".join(lines)

"""Random solver rules, compiled against plain; and the built-in rules against PyTorch's."""

import pytest

from minirnn import TraceError
from programs.judge import (
    Dice,
    assert_same,
    needs_torch,
    programs,
    run,
    run_on_torch,
    shown_on_failure,
)
from programs.solvers import common_options, parameters, random_rule, training

BETWEEN_STEPS = ["solver.lr *= 0.5", "SETTINGS['rate'] = -0.2"]


def program_with_a_rule(dice, doubtful):
    dtypes = dice.choice([["float64"], ["float64"], ["float32"], ["float32", "float64"]])
    solver = f"Mine(params, 0.1, {common_options(dice)})"
    return random_rule(dice, doubtful) + training(dice, solver, dtypes, BETWEEN_STEPS), dtypes[0]


@programs()
def test_a_rule_compiles_and_gives_what_the_plain_one_gives(seed):
    source, precision = program_with_a_rule(Dice(f"rule {seed}"), doubtful=False)
    with shown_on_failure(source, pointwise=True):
        assert_same(run(source, pointwise=True), run(source, pointwise=False), precision)


@programs(times=2)
def test_a_doubtful_rule_gives_what_the_plain_one_gives_or_is_refused(seed):
    source, precision = program_with_a_rule(Dice(f"doubtful rule {seed}"), doubtful=True)
    with shown_on_failure(source, pointwise=True):
        plain = run(source, pointwise=False)
        try:
            compiled = run(source, pointwise=True)
        except TraceError as error:
            assert "pointwise" in str(error)
        else:
            assert_same(compiled, plain, precision)


@needs_torch
@programs(times=8)
def test_a_built_in_rule_gives_what_pytorchs_gives(seed):
    dice = Dice(f"built-in rule {seed}")
    solvers = [
        f"m.Adam(params, 0.1, beta1=0.8, beta2=0.9, {common_options(dice)})",
        f"m.NAG(params, 0.1, momentum=0, {common_options(dice)})",
        f"m.NAG(params, 0.1, momentum=0.7, l2=0.2, {common_options(dice, schedule=False)})",
        f"m.RMSprop(params, 0.1, decay_rate=0.9, eps=1e-40, {common_options(dice, clip=False)})",
    ]
    source = training(dice, dice.choice(solvers), ["float64"])
    with shown_on_failure(source):
        assert_same(run(source), run_on_torch(source), "float64")


@programs(times=4)
def test_two_mats_over_one_memory_are_refused(seed):
    dice = Dice(f"one memory {seed}")
    lines, shapes = parameters(dice, ["float32", "float64"])
    view = dice.choice([".T", ".detach()", "[...]", "[None]"])
    lines.append(f"params['view'] = {dice.choice(list(shapes))}{view}")
    lines.append(f"m.{dice.choice(['Adam', 'NAG', 'RMSprop', 'Shampoo'])}(params)")
    source = "\n".join(lines)
    with shown_on_failure(source), pytest.raises(ValueError, match="view"):
        run(source)

"""Random programs of ops and graphs, judged by PyTorch."""

import pytest

from programs.judge import (
    ON_CUPY,
    Dice,
    assert_same,
    needs_torch,
    programs,
    run,
    run_on_torch,
    shown_on_failure,
)
from programs.ops import Writer

pytestmark = [needs_torch, pytest.mark.skipif(ON_CUPY, reason="these mix host and device arrays")]


def assert_as_pytorch(writer):
    with shown_on_failure(writer.source):
        assert_same(run(writer.source), run_on_torch(writer.source), writer.precision)


@programs(times=60)
def test_one_graph(seed):
    writer = Writer(Dice(f"one graph {seed}"))
    writer.add_ops(list(writer.leaves), 1)  # outside a graph
    loss, mats = writer.add_graph("graph", writer.leaves)
    writer.write(f"graph.backward({loss})")
    writer.write(f"{writer.dice.choice(mats)}.dw *= 3  # no other gradient may share its memory")
    writer.keep_gradients(writer.leaves)
    assert_as_pytorch(writer)


@programs(times=15)
def test_two_live_graphs_and_a_later_one_that_reads_their_results(seed):
    writer = Writer(Dice(f"two graphs {seed}"))
    first_loss, first = writer.add_graph("first", writer.leaves)
    borrowed = writer.define("d", f"{first[-1]}.detach()")
    second_loss, second = writer.add_graph("second", [*writer.leaves, borrowed])
    plays = [f"first.backward({first_loss})", f"second.backward({second_loss})"]
    writer.write(*writer.dice.sample(plays, 2))
    third_loss, third = writer.add_graph("third", [*writer.leaves, first[-1], second[-1]])
    writer.write(f"third.backward({third_loss})")
    writer.keep_gradients(first + second + third)
    assert_as_pytorch(writer)


def compute_off_the_tape(writer, inputs):
    """Compute a Mat in a nested graph or in a thread, and return its name."""
    if writer.dice.chance(0.3):
        loss, _ = writer.add_graph("inner", inputs)
        writer.write(f"inner.backward({loss})")
        return loss
    with writer.block("def work():"):
        if writer.dice.chance(0.5):
            loss, _ = writer.add_graph("inner", inputs)
            writer.write(f"inner.backward({loss})")
        else:
            loss = writer.define("l", f"m.tanh({writer.dice.choice(inputs)}) * 2")
        writer.edits.clear()  # the function's constants are out of reach after it
        writer.write(f"return {loss}")
    writer.write(f"{loss} = in_a_thread(work)")
    return loss


def program_with_a_detour(seed, ending):
    writer = Writer(Dice(f"detour {seed}"))
    mats = list(writer.leaves)
    with writer.block("with m.Graph() as outer:"):
        writer.add_ops(mats, 2)
        lent = writer.define("d", f"{mats[-1]}.detach()")
        foreign = compute_off_the_tape(writer, [*writer.leaves, lent])
        mats.append(writer.define("d", f"m.tanh({foreign}{ending})"))
        writer.add_ops(mats, 2)
        loss = writer.add_loss(mats)
    writer.write(f"outer.backward({loss})")
    writer.keep_gradients(mats)
    return writer


@programs(times=15)
def test_a_mat_from_a_nested_graph_or_a_thread_may_be_used_detached(seed):
    assert_as_pytorch(program_with_a_detour(seed, ".detach()"))


@programs(times=4)
def test_a_mat_from_a_nested_graph_or_a_thread_is_refused(seed):
    source = program_with_a_detour(seed, "").source
    with shown_on_failure(source), pytest.raises(RuntimeError, match="detach"):
        run(source)


@programs(times=20)
def test_a_step_between_forward_and_backward_is_harmless_or_refused(seed):
    writer = Writer(Dice(f"moved weight {seed}"))
    moved = writer.dice.choice([name for name in writer.leaves if not writer.reads[name]])
    loss, _ = writer.add_graph("graph", writer.leaves)
    writer.write("with m.Graph() as other:", f"    cost = ({moved} * 2).sum()")
    writer.write("other.backward(cost)", f"m.NAG({{'w': {moved}}}, lr=1, momentum=0).step()")
    writer.write(f"graph.backward({loss})")
    writer.keep_gradients(writer.leaves)

    variables = {}
    with shown_on_failure(writer.source):
        try:
            run(writer.source, variables=variables)
        except RuntimeError:
            assert moved in writer.reads[loss], "the loss does not depend on the weight that moved"
            assert not any(variables[name].dw.any() for name in writer.leaves)
        else:
            assert_same(variables, run_on_torch(writer.source), writer.precision)

"""Put traced nodes in order with their loads and stores, and cut them into stages at the sums."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from minirnn.compiler.program import REDUCTIONS, Load, Node, Place, Stage, Store


def inputs_of(node: Node) -> list[str]:
    return [operand for operand in node.operands if isinstance(operand, str)]


def needed(nodes: Sequence[Node], results: Iterable[str]) -> tuple[list[Node], set[str]]:
    """The nodes that the results depend on, and the names that those read but do not define."""
    kept, wanted = [], set(results)
    for node in reversed(nodes):
        if node.name in wanted:
            kept.append(node)
            wanted.remove(node.name)
            wanted.update(inputs_of(node))
    return kept[::-1], wanted


def wide_values(nodes: Sequence[Node], places: dict[str, Place]) -> set[str]:
    """The names that have a number for each unit, and not one for the whole sequence."""
    wide = {name for name, place in places.items() if place.wide}
    for node in nodes:
        if node.op not in REDUCTIONS and not wide.isdisjoint(inputs_of(node)):
            wide.add(node.name)
    return wide


def stages(nodes: Sequence[Node], places: dict[str, Place], stores: Sequence[Store]) -> list[Stage]:
    """The code that makes the stores, from inputs that are found in `places`.

    A store may overwrite an input, so all stores come last, after every load.
    """
    nodes, _ = needed(nodes, [store.name for store in stores])
    wide = wide_values(nodes, places)
    earliest = dict.fromkeys(places, 0)  # the first stage in which each value can be known
    for node in nodes:
        ready = max((earliest[name] for name in inputs_of(node)), default=0)
        earliest[node.name] = ready + 1 if node.op in REDUCTIONS else ready
    last = max(earliest.values())

    # A wide value is computed as late as can be, so that few have to wait in scratch memory.
    stage_of, read_in = {}, defaultdict(set)
    for store in stores:
        read_in[store.name].add(last)
    for node in reversed(nodes):
        if node.name in wide:
            stage_of[node.name] = min(read_in[node.name])
        else:
            stage_of[node.name] = earliest[node.name] - (1 if node.op in REDUCTIONS else 0)
        for name in inputs_of(node):
            read_in[name].add(stage_of[node.name])

    plan = [Stage([], [], []) for _ in range(last + 1)]
    waiting = [x.name for x in nodes if x.name in wide and len(read_in[x.name]) > 1]
    scratch = {name: Place("scratch", row) for row, name in enumerate(waiting)}
    for name, place in (places | scratch).items():
        if place.wide:
            for stage in sorted(read_in[name] - {stage_of.get(name)}):
                plan[stage].loop.append(Load(name, place))
        elif read_in[name]:
            plan[0].before.append(Load(name, place))
    for node in nodes:
        before, loop, reductions = plan[stage_of[node.name]]
        if node.op in REDUCTIONS:
            reductions.append(node)
        elif node.name in wide:
            loop.append(node)
        else:
            before.append(node)
    for name, place in scratch.items():
        plan[stage_of[name]].loop.append(Store(name, place))
    for store in stores:
        (plan[last].loop if store.place.wide else plan[last].before).append(store)
    return plan


def scratch_rows(plan: Sequence[Stage]) -> int:
    stores = [x for stage in plan for x in stage.loop if isinstance(x, Store)]
    return sum(store.place.array == "scratch" for store in stores)

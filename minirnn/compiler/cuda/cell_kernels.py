"""The CUDA text of a traced cell. Each kernel spells the plan for unit u of sequence b at step t.

Every sequence has `sums` and `scratch` of its own, so no two threads write to one place.
"""

from collections.abc import Iterator

from minirnn.compiler.cuda.launch import declaration, indent
from minirnn.compiler.cuda.reduction import ACROSS_BLOCK
from minirnn.compiler.program import CellProgram, Load, Node, Place, Stage, Statement

WORKSPACE = "real* z, real* states, const real* vectors, const real* noise, real* numbers, int N"
PARAMETERS = {
    "forward": f"{WORKSPACE},\n    const real* table, const int64* ids, int64 row_length",
    "backward": f"{WORKSPACE},\n    const real* dhs, real* dstate, real* sums, int K",
}
SIZES = """\
#define G {cell.gates}
#define SLOTS {cell.slots}
#define NUMBERS {cell.numbers}
#define SCRATCH {cell.scratch}
#define TOKEN ((int64)t * B + b)
"""
PLACES = {
    "table": "table[ids[TOKEN] * row_length + {} * H + u]",
    "r": "R({})",
    "old": "states[((int64){} * (T + 1) * B + TOKEN) * H + u]",
    "new": "states[((int64){} * (T + 1) * B + B + TOKEN) * H + u]",
    "dhs": "dhs[TOKEN * H + u]",
    "dstate": "dstate[((int64){} * B + b) * H + u]",
    "z": "z[(TOKEN * SLOTS + {}) * H + u]",
    "noise": "noise[(((int64)t * N + {}) * B + b) * H + u]",
    "vectors": "vectors[{} * H + u]",
    "sums": "sums[((int64)b * K + {}) * H + u]",
    "scratch": "scratch[((int64)b * SCRATCH + {}) * H + u]",
    "numbers": "numbers[TOKEN * NUMBERS + {}]",
    "scalars": "vectors[{} * H]",
    "units": "H",
}
# How a reduction starts, takes in one unit, and ends.
REDUCE = {
    "sum": ("real {0} = 0;", "{0} += {1};", "{0} = block_sum({0});"),
    "max": ("real {0} = -INF;", "{0} = maximum({0}, {1});", "{0} = block_max({0});"),
}
DH = Place("dstate", 0)  # h's gradient, to which dr @ Wh.T has yet to be added

# One time step, with one block for each sequence. cuBLAS has made `products`: h @ Wh going
# forward, and dr @ Wh.T going backward.
ONE_STEP = """\
#define R(g) products[((int64)b * G + g) * H + u]
#define THROUGH_WH products[(int64)b * H + u]

extern "C" __global__ void cell_{direction}({parameters},
    real* scratch, const real* products, int T, int B, int H, int t) {{
  const int b = blockIdx.x;
{stages}
}}
"""

# All time steps, for a cell with no product to wait for: only a sum makes threads meet.
NO_PRODUCT = """\
#define THROUGH_WH 0

extern "C" __global__ void cell_{direction}({parameters},
    real* scratch, int T, int B, int H) {{
  const int b = blockIdx.x;
  for ({steps}) {{
{stages}
  }}
}}
"""

# All time steps, with one block for each sequence and one thread for each gate of each unit. A
# thread's H weights stay on the chip throughout: the first KEPT in its registers, the rest in
# shared memory. `v` is what they multiply: h going forward, dr going backward.
PERSISTENT = """\
#define H {hidden}
#define KEPT {kept}
#define R(g) products[g * H + u]
#define THROUGH_WH ({through_wh})

extern "C" __global__ void __launch_bounds__(G * H, 1) cell_{direction}({parameters},
    const real* W, int T, int B) {{
  DYNAMIC_SHARED(memory);
  real *v = memory, *products = memory + G * H, *rest = memory + 2 * G * H;
  const int b = blockIdx.x, j = threadIdx.x, u = j % H, first = {first};
  real kept[KEPT];
#pragma unroll
  for (int k = 0; k < KEPT; k++) kept[k] = W[{weight}];
  for (int k = KEPT; k < H; k++) rest[(k - KEPT) * G * H + j] = W[{weight}];
  v[j] = {start};

  auto multiply = [&]() {{
    __syncthreads();  // v is complete
    real parts[2] = {{0, 0}};
#pragma unroll
    for (int k = 0; k < KEPT; k++) parts[k % 2] += kept[k] * v[first + k];
#pragma unroll 8
    for (int k = KEPT; k < H; k++) parts[k % 2] += rest[(k - KEPT) * G * H + j] * v[first + k];
    products[j] = parts[0] + parts[1];
    __syncthreads();  // the products are complete
  }};

  for ({steps}) {{
    // Loaded ahead of the products, which hide the wait. Only a unit's first thread uses them.
{loads}
    multiply();
    if (j >= H) continue;
{body}
  }}{ending}
}}
"""
DIRECTIONS = {
    "forward": {
        "first": "0",
        "weight": "k * G * H + j",
        "start": "states[b * H + u]",
        "steps": "int t = 0; t < T; t++",
        "ending": "",
    },
    "backward": {  # each gate's threads make their part of dr @ Wh.T, and THROUGH_WH adds them
        "first": "j - u",
        "weight": "(first + k) * H + u",
        "start": "0",
        "steps": "int t = T - 1; t >= 0; t--",
        "ending": "\n  multiply();\n  if (j < H) dstate[(int64)b * H + u] += THROUGH_WH;",
    },
}


def _line(statement: Statement) -> str:
    if isinstance(statement, Node):
        return declaration(statement)
    name, place = statement
    at = PLACES[place.array].format(place.row)
    if isinstance(statement, Load):
        return f"const real {name} = {at}{' + THROUGH_WH' if place == DH else ''};"
    if place.array == "sums":
        return f"{at} += {name};"
    return f"{at} = {name};" if place.wide else f"if (threadIdx.x == 0) {at} = {name};"


def _stage_lines(stage: Stage) -> Iterator[str]:
    def reductions(part: int) -> list[str]:
        return [REDUCE[x.op][part].format(x.name, *x.operands) for x in stage.reductions]

    yield from map(_line, stage.before)
    yield from reductions(0)
    yield "for (int u = threadIdx.x; u < H; u += blockDim.x) {"
    yield from (f"  {line}" for line in [*map(_line, stage.loop), *reductions(1)])
    yield "}"
    yield from reductions(2)


def _text(template: str, cell: CellProgram, direction: str, **more: object) -> str:
    more |= DIRECTIONS[direction] | {"direction": direction, "parameters": PARAMETERS[direction]}
    return SIZES.format(cell=cell) + template.format(**more)


def has_product(cell: CellProgram, direction: str) -> bool:
    return cell.recurrent if direction == "forward" else cell.dr_slot is not None


def general_source(cell: CellProgram, direction: str) -> str:
    """A kernel for any size: of one step if the cell has a product, or else of all steps."""
    template, depth = (ONE_STEP, 1) if has_product(cell, direction) else (NO_PRODUCT, 2)
    lines = [line for stage in getattr(cell, direction) for line in _stage_lines(stage)]
    return ACROSS_BLOCK + _text(template, cell, direction, stages=indent(lines, depth))


def persistent_source(cell: CellProgram, direction: str, hidden: int, kept: int) -> str:
    """For a cell with a product and one stage."""
    (stage,) = getattr(cell, direction)
    loads, body, stored = [], [], {}
    for statement in stage.before + stage.loop:
        if isinstance(statement, Load) and statement.place == DH:
            loads.append(f"const real direct = {PLACES['dstate'].format(0)};")
            body.append(f"const real {statement.name} = direct + THROUGH_WH;")
        elif isinstance(statement, Load) and statement.place.array not in ("r", "vectors"):
            loads.append(_line(statement))
        else:
            body.append(_line(statement))
            if not isinstance(statement, Node | Load):
                stored[statement.place] = statement.name
    if direction == "forward":
        multiplied = [Place("new", 0)]
    else:
        multiplied = [Place("z", (cell.dr_slot or 0) + g) for g in range(cell.gates)]
    body += [f"v[{g} * H + u] = {stored[place]};" for g, place in enumerate(multiplied)]
    through_wh = " + ".join(f"R({g})" for g in range(cell.gates))
    pieces = {"loads": indent(loads, 2), "body": indent(body, 2), "through_wh": through_wh}
    return _text(PERSISTENT, cell, direction, hidden=hidden, kept=kept, **pieces)

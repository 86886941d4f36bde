"""The CUDA text of a traced cell. The arrays are laid out as in `backend.cpu.recurrence`.

Both kinds of kernel wrap the same three pieces, for unit u of sequence b at step t: the loads, the
traced lines, and the stores.
"""

from minirnn.backend.cuda.launch import as_c, declare, indent
from minirnn.backend.program import CellProgram

PARAMETERS = {
    "forward": "real* z, real* states, const real* table, const int64* ids, int64 row_length,\n"
    "    const real* bias, const real* bh",
    "backward": "real* z, const real* states, const real* dhs, real* dstate",
}

PLACES = """\
#define G {gates}
#define TOKEN ((int64)t * B + b)
#define Z(slot) z[(TOKEN * {slots} + slot) * H + u]
#define STATE(s, later) states[(((int64)s * (T + 1) + later) * B + TOKEN) * H + u]
#define DSTATE(s) dstate[((int64)s * B + b) * H + u]
"""

# One time step. cuBLAS has made `products`: h @ Wh going forward, dr @ Wh.T going backward.
ONE_STEP = """\
#define R(g) products[((int64)b * G + g) * H + u]
#define DH products[(int64)b * H + u]

extern "C" __global__ void cell_{direction}({parameters},
    const real* products, int T, int B, int H, int t) {{
  const int64 i = (int64)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= (int64)B * H) return;
  const int b = i / H, u = i % H;
{loads}
{body}
}}
"""

# All time steps, with one block for each sequence and one thread for each gate of each unit. A
# thread's H weights stay on the chip throughout: the first KEPT in its registers, the rest in
# shared memory. `v` is what they multiply: h going forward, dr going backward.
PERSISTENT = """\
#define H {hidden}
#define KEPT {kept}
#define R(g) products[g * H + u]
#define DH ({dh})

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
    real sums[2] = {{0, 0}};
#pragma unroll
    for (int k = 0; k < KEPT; k++) sums[k % 2] += kept[k] * v[first + k];
#pragma unroll 8
    for (int k = KEPT; k < H; k++) sums[k % 2] += rest[(k - KEPT) * G * H + j] * v[first + k];
    products[j] = sums[0] + sums[1];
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
    "backward": {  # each gate's threads make their part of dr @ Wh.T, and DH adds the parts
        "first": "j - u",
        "weight": "(first + k) * H + u",
        "start": "0",
        "steps": "int t = T - 1; t >= 0; t--",
        "ending": "\n  multiply();\n  if (j < H) DSTATE(0) += DH;",
    },
}


def _forward(cell: CellProgram) -> tuple[list[str], list[str]]:
    gates, states = range(cell.gates), range(len(cell.new_state))
    loads = ["const real* row = table + ids[TOKEN] * row_length;"]
    loads += [f"const real x{g} = row[{g} * H + u] + bias[{g} * H + u];" for g in gates]
    loads += [f"const real s{s} = STATE({s}, 0);" for s in states]
    bias = " + bh[{0} * H + u]" * cell.recurrent_bias
    body = [f"const real r{g} = R({g}){bias.format(g)};" for g in gates]
    body += declare(cell.forward)
    body += [f"STATE({s}, 1) = {name};" for s, name in enumerate(cell.new_state)]
    body += [f"Z({slot}) = {name};" for slot, name in enumerate(cell.saved)]
    return loads, body


def _backward(cell: CellProgram) -> tuple[list[str], list[str]]:
    states = range(len(cell.new_state))
    places = {name: f"STATE({s}, 1)" for s, name in enumerate(cell.new_state)}
    places |= {f"s{s}": f"STATE({s}, 0)" for s in states}
    places |= {name: f"Z({slot})" for slot, name in enumerate(cell.saved)}
    places |= {f"d{s}": f"DSTATE({s})" for s in states[1:]}
    places["direct"] = "DSTATE(0) + dhs[TOKEN * H + u]"
    body = ["const real d0 = direct + DH;", *declare(cell.backward)]
    body += [f"Z({slot}) = {as_c(name)};" for slot, name in enumerate(cell.gradient_slots)]
    body += [f"DSTATE({s}) = {as_c(name)};" for s, name in enumerate(cell.dstate)]
    return [f"const real {name} = {place};" for name, place in places.items()], body


def _text(template: str, cell: CellProgram, direction: str, **more: object) -> str:
    places = PLACES.format(gates=cell.gates, slots=cell.slots)
    return places + template.format(direction=direction, parameters=PARAMETERS[direction], **more)


def one_step_source(cell: CellProgram, direction: str) -> str:
    loads, body = (_forward if direction == "forward" else _backward)(cell)
    return _text(ONE_STEP, cell, direction, loads=indent(loads, 1), body=indent(body, 1))


def persistent_source(cell: CellProgram, direction: str, hidden: int, kept: int) -> str:
    loads, body = (_forward if direction == "forward" else _backward)(cell)
    handed_on = cell.new_state[:1] if direction == "forward" else cell.dr
    body += [f"v[{g} * H + u] = {as_c(name)};" for g, name in enumerate(handed_on)]
    dh = " + ".join(f"R({g})" for g in range(cell.gates))
    pieces = {"loads": indent(loads, 2), "body": indent(body, 2), **DIRECTIONS[direction]}
    return _text(PERSISTENT, cell, direction, hidden=hidden, kept=kept, dh=dh, **pieces)

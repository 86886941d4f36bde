"""The CUDA kernels. These run with MINIRNN_BACKEND=cupy, on a GPU or on the stand-in."""

import re
import shutil
from functools import partial
from itertools import product

import numpy as np
import pytest
import safetensors.numpy
from support import assert_close, backprop, leaky, python, sentences, values
from test_cells import NEW, noisy
from test_layers import CELLS, PRECISIONS, assert_all_close, run_layer
from test_tracing import kitchen_sink

import minirnn as m
from minirnn import backend
from minirnn.backend import xp
from minirnn.compiler import target
from minirnn.compiler.cuda import launch, recurrence, rows, update
from minirnn.compiler.trace import trace_cell
from minirnn.layers.sequence import first_vectors
from minirnn.training.trainer import Trainer

if backend.name() != "cupy":
    pytest.skip("needs MINIRNN_BACKEND=cupy", allow_module_level=True)
STAND_IN = pytest.mark.skipif(not hasattr(xp, "IS_STAND_IN"), reason="needs the stand-in")
F32, F64 = np.dtype("float32"), np.dtype("float64")
SMALL_RUN = {"hidden": 12, "embed": 6, "batch": 6, "seq": 10, "dropout": 0.1, "quiet": True}


def program_of(cell, masked=False):
    vectors = first_vectors(cell, np.random.default_rng(0), 8, F32)
    with m.Graph():  # so that dropout is traced
        return trace_cell(cell, vectors, F32, (2, 8), masked).program


@CELLS
@PRECISIONS
@pytest.mark.parametrize("size", [(1, 1, 1), (3, 13, 7), (4, 3, 100)], ids=str)
def test_the_general_path_equals_unroll(cell, dtype, tol, size, monkeypatch):
    """The tests of the layers take the persistent path wherever it fits."""
    monkeypatch.setattr(recurrence, "_limits", lambda: launch.Limits(0, 0, 0))
    assert_all_close(*(run_layer(run, cell, dtype, *size) for run in (m.scan, m.unroll)), tol)


def test_the_path_follows_the_cards_limits():
    def fits(hidden, shared_bytes):
        limits = launch.Limits(1024, 65536, shared_bytes)
        return recurrence.persistent(program_of(m.lstm), "forward", hidden, F32, limits) is not None

    assert fits(128, 232448)
    assert fits(96, 65536)
    assert not fits(128, 65536)
    assert not fits(256, 232448)


def test_gradients_are_the_same_every_time(monkeypatch):
    """The stand-in always adds in one order, so there it is the atomic adds that are looked for."""

    def gradients():
        model = m.CharRNN(300, 20, seed=0)
        ids = np.random.default_rng(0).integers(9, size=(2, 9, 8))
        backprop(lambda: model.loss(*ids)[0] + (model.embedding(ids) ** 2).sum())
        return [p.dw for p in model.params().values()]

    before = xp.counts["atomics"] if hasattr(xp, "IS_STAND_IN") else None
    assert_all_close(gradients(), gradients(), 0)
    if before is not None:
        assert xp.counts["atomics"] == before
        backprop(lambda: m.row_pluck(m.Mat(np.ones((2, 2))), [0, 0]).sum())
        assert xp.counts["atomics"] == before + 1


@STAND_IN
@pytest.mark.parametrize("solver", ["shampoo", "adam", "rmsprop", "nag"])
@pytest.mark.parametrize("lines", [False, True])
def test_a_run_waits_for_the_device_only_when_it_logs(solver, lines, tmp_path, monkeypatch):
    step, syncs = Trainer.step, []
    monkeypatch.setattr(
        Trainer, "step", lambda self: (syncs.append(xp.counts["syncs"]), step(self))
    )
    m.train(sentences(99), tmp_path, solver=solver, lines=lines, steps=45, **SMALL_RUN)
    assert (np.flatnonzero(np.diff(syncs)) + 1).tolist() == [10, 20, 30, 40]


@pytest.mark.parametrize("first", ["numpy", "cupy"])
def test_a_run_is_the_same_on_both_backends_and_resumes_on_the_other(first, tmp_path):
    (text := tmp_path / "text").write_text(sentences(99), "utf-8")
    train = partial(python, "-m", "minirnn", "train")
    options = ["--hidden=12", "--batch=6", "--seq=10", "--dropout=0.1", "--solver=nag", "--steps=5"]
    second = "cupy" if first == "numpy" else "numpy"
    train(text, *options, "--out", tmp_path / "numpy", MINIRNN_BACKEND=first)
    shutil.copytree(tmp_path / "numpy", tmp_path / "cupy")
    train(text, *options, "--out", tmp_path / "twin", MINIRNN_BACKEND=second)

    def same(*runs):
        a, b = (safetensors.numpy.load_file(tmp_path / run / "last.safetensors") for run in runs)
        assert a.keys() == b.keys()
        for name in a:
            assert_close(a[name], b[name], 1e-5)

    same("numpy", "twin")
    for name in "numpy", "cupy":
        train("--resume", tmp_path / name, "--steps", 10, MINIRNN_BACKEND=name)
    same("numpy", "cupy")


def test_a_decomposition_that_fails_silently_keeps_the_old_root(monkeypatch):
    p = m.Mat(np.zeros((3, 3)))
    solver = m.Shampoo({"w": p})
    monkeypatch.setattr(xp.linalg, "eigh", lambda S: (S[:, 0] * 0 + 1, S * 0 + 1))
    p.dw = np.arange(9).reshape(3, 3)
    solver.step()
    assert_close(solver.state["w"]["P0"][0], np.eye(3), 0)


# Compiling for real cards.


def compile_for(card, kernel):
    """The compiler's report on registers and spills."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(kernel.source.encode(), b"kernel.cu", 0, [], [])
    options = [f"-arch={card}".encode(), b"--std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
    options.append(b"--diag-suppress=177")  # a cell need not use all that is loaded for it
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    assert b"warning" not in log, log.decode()
    return log.decode()


CARDS = pytest.mark.parametrize("card", ["sm_75", "sm_90"])


@STAND_IN
@CARDS
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_every_general_kernel_compiles(card, dtype, monkeypatch):
    kernels = [launch.kernel(rows.SOFTMAX_LOSS, dtype), update.measure_kernel(update.GROUPS, dtype)]
    for cell, masked in product(
        [m.lstm, m.gru, m.relu_rnn, leaky, kitchen_sink, noisy, *NEW], [False, True]
    ):
        kernels += [
            recurrence.general(program_of(cell, masked), way, dtype)
            for way in ("forward", "backward")
        ]
    rules = set()
    monkeypatch.setattr(target(), "apply_rule", lambda rule, *_: rules.add(rule))
    for solver in m.RMSprop, m.NAG, m.Adam, m.Shampoo:
        w = m.Mat(np.ones((2, 2)), dtype)
        w.dw = w.w
        solver({"w": w}, weight_decay=0.1, clip=1).step()
    assert len(rules) == 6
    for kernel in kernels + [update.update_kernel(rule, update.GROUPS, dtype) for rule in rules]:
        assert kernel.name in compile_for(card, kernel)


@STAND_IN
@CARDS
@pytest.mark.parametrize(
    ("cell", "masked"),
    [*product([m.lstm, m.gru, m.rnn, leaky], [False]), (m.peephole_lstm, True), (noisy, True)],
)
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_persistent_kernels_compile_without_spills(card, cell, masked, dtype):
    limits, program = launch.Limits(*xp.CARDS[card]), program_of(cell, masked)
    fitting = [
        H for H in range(1, 400) if recurrence.persistent(program, "forward", H, dtype, limits)
    ]
    for H in {7, 64, 100, 128, max(fitting)} & set(fitting):
        for way in "forward", "backward":
            report = compile_for(card, recurrence.persistent(program, way, H, dtype, limits))
            assert re.findall(r"(\d+) bytes spill", report) == ["0", "0"], (H, way, report)
            assert "Used" in report


# The checks above would catch these planted faults.


@STAND_IN
def test_a_host_array_is_caught(monkeypatch):
    model = m.CharRNN(5, 4)
    vars(model.layers[0].b)["w"] = values(model.layers[0].b)  # an assignment would upload it
    with pytest.raises(TypeError, match="device array"):
        model([[1]])
    with pytest.raises(TypeError, match="not converted implicitly"):
        np.asarray(model.output.b.w)
    with pytest.raises(TypeError, match="no keyword"):
        model.output.b.w.max(initial=0)
    assert not hasattr(xp, "vecdot")


@STAND_IN
@pytest.mark.parametrize("barrier", ["v is complete", "the products are complete"])
@pytest.mark.parametrize("fault", ["", "if (j < H) __syncthreads();"], ids=["missing", "partial"])
def test_a_missing_barrier_is_caught(barrier, fault, monkeypatch):
    def planted(source, *options):
        return launch.Kernel(source.replace(f"__syncthreads();  // {barrier}", fault), *options)

    monkeypatch.setattr(recurrence, "kernel", planted)
    monkeypatch.setattr(recurrence, "persistent", recurrence.persistent.__wrapped__)
    with pytest.raises((AssertionError, RuntimeError), match=r"Not equal|different barriers"):
        assert_all_close(
            *(run_layer(run, m.lstm, F64, 3, 2, 7) for run in (m.scan, m.unroll)), 1e-6
        )


FILL = 'extern "C" __global__ void fill(real* x, real value, int at) { x[at] = value; }'


def test_the_launch_wrapper_checks_types_strides_and_widths():
    fill, x = launch.Kernel(FILL, F32), xp.zeros(4, F32)
    fill(1, 1, x, 0.5, 2)
    assert_close(x, [0, 0, 0.5, 0], 0)
    for arguments, message in [
        ((np.zeros(4, F32), 0.5, 2), "x must be a device array"),
        ((x.astype(F64), 0.5, 2), "x must be a device array of float32"),
        ((x[::2], 0.5, 1), "x must be contiguous"),
        ((x, 0.5, 2.0), "at must be a Python number"),
    ]:
        with pytest.raises(TypeError, match=message):
            fill(1, 1, *arguments)
    with pytest.raises(OverflowError):
        fill(1, 1, x, 0.5, 2**31)


@STAND_IN
def test_a_wrong_scalar_width_is_caught():
    with pytest.raises(RuntimeError, match="wrong width"):
        launch.Kernel(FILL, F32).raw((1,), (1,), (xp.zeros(4, F32), 0.5, np.int32(2)))


@STAND_IN
@CARDS
def test_the_compiler_catches_a_spill_and_what_only_a_cpu_accepts(card, monkeypatch):
    monkeypatch.setitem(recurrence.WORKING_REGISTERS, 4, 0)
    limits = launch.Limits(*xp.CARDS[card])
    greedy = recurrence.persistent.__wrapped__(program_of(m.lstm), "forward", 128, F32, limits)
    assert " 0 bytes spill stores" not in compile_for(card, greedy)
    with pytest.raises(AssertionError, match="getenv"):
        compile_for(card, launch.Kernel(FILL.replace("= value", '= *getenv("X")'), F32))

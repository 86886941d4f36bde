"""The work that every library is timed on."""

from dataclasses import dataclass

import numpy as np

# Clipped RMSprop, as in the recurrentjs demo.
LR, DECAY_RATE, EPS, CLIP = 1e-3, 0.999, 1e-8, 5.0


@dataclass(frozen=True)
class Shape:
    """A character model and the batch that one training step takes."""

    cell: str  # one of minirnn's, or mgu: the minimal gated unit, standing for a user's own cell
    layers: int
    hidden: int
    batch: int
    seq: int
    vocab: int = 65
    embed: int = 64

    def __str__(self) -> str:
        cell = self.cell if "_" in self.cell else self.cell.upper().replace("MGU", "Own cell")
        symbols = "" if self.vocab == 65 else f", {self.vocab:,} symbols"
        return f"{cell} {self.layers}x{self.hidden}, {self.batch} x {self.seq}{symbols}"

    @property
    def gates(self) -> int:
        return {"gru": 3, "mgu": 2, "min_gru": 2, "rnn": 1}.get(self.cell, 4)

    @property
    def flops(self) -> int:
        """The matrix products of one step, forward and backward, done the cheapest way."""
        tokens, width = self.batch * self.seq, self.gates * self.hidden
        first = len(np.unique(self.tokens()[0])) * self.embed * width  # once for each symbol
        recurrent = 0 if self.cell == "min_gru" else self.layers
        others = tokens * (self.layers - 1 + recurrent) * self.hidden * width
        return 6 * (first + others + tokens * self.hidden * self.vocab)

    def tokens(self) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets, each (seq, batch)."""
        ids = np.random.default_rng(0).integers(self.vocab, size=(self.seq + 1, self.batch))
        return ids[:-1], ids[1:]


STANDARD = Shape("lstm", 2, 128, 50, 50)
STEPS = [
    Shape("lstm", 2, 20, 1, 32, embed=5),
    Shape("lstm", 1, 128, 16, 32),
    STANDARD,
    Shape("gru", 2, 128, 50, 50),
    Shape("rnn", 2, 128, 50, 50),
    Shape("mgu", 2, 128, 50, 50),
    Shape("lstm", 2, 256, 64, 64),
    Shape("lstm", 2, 512, 64, 100),
    Shape("lstm", 1, 256, 32, 64, vocab=5000),
]


NEWER_CELLS = "layernorm_lstm", "peephole_lstm", "min_gru"


def random_shapes(
    count: int, seed: int, cells: tuple[str, ...] = ("lstm", "gru", "rnn", "mgu")
) -> list[Shape]:
    rng = np.random.default_rng(seed)
    return [
        Shape(
            cell=str(rng.choice(cells)),
            layers=int(rng.integers(1, 4)),
            hidden=int(rng.integers(30, 601)),
            batch=int(rng.integers(8, 129)),
            seq=int(rng.integers(16, 65)),
        )
        for _ in range(count)
    ]


LETTERS, LANGUAGES, NAME_EMBED, NAME_HIDDEN = 27, 18, 32, 64


def padded_names() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Letters (T, 64), lengths and classes of made-up names, as long as real first names are."""
    rng = np.random.default_rng(0)
    lengths = rng.normal(6.1, 1.5, 64).round().clip(2, 15).astype(np.int64)
    return (
        rng.integers(LETTERS, size=(lengths.max(), 64)),
        lengths,
        rng.integers(LANGUAGES, size=64),
    )


TRANSFORMER = Shape("transformer", 2, 64, 16, 64)  # as in examples/transformer.py
WORDS = Shape("lstm", 1, 128, 32, 35, vocab=5000, embed=128)
DATES = Shape("gru", 1, 64, 64, 18, vocab=40, embed=16)


def dates() -> tuple[np.ndarray, ...]:
    """Letters (S, B), their lengths, which are not padding (B, 1, S), and digits (11, B)."""
    rng, S, B = np.random.default_rng(0), DATES.seq, DATES.batch
    lengths = np.append(S, rng.integers(10, S + 1, B - 1))
    real = np.arange(S) < lengths[:, None, None]
    return rng.integers(DATES.vocab, size=(S, B)), lengths, real, rng.integers(12, size=(11, B))


SAMPLED, SCORED, VALIDATED = 1000, 20_000, 111_540  # characters; the last is Shakespeare's tenth
CHAIN = 1000  # ops


def text_ids(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(STANDARD.vocab, size=count + 1)


def weights_and_gradients(hidden: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Arrays shaped like the parameters of a two-layer LSTM: 0.2M numbers at 128, 4M at 576."""
    H, rng = hidden, np.random.default_rng(0)
    shapes = [(65, 64), (64, 4 * H), *[(H, 4 * H)] * 3, (4 * H,), (4 * H,), (H, 65), (65,)]
    return [tuple(rng.standard_normal((2, *shape), np.float32)) for shape in shapes]

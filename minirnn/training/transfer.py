"""Start a run from a trained model: take its weights, and remember what it has trained on."""

from contextlib import suppress

import numpy as np

from minirnn.errors import InputError
from minirnn.formats.checkpoint import Checkpoint
from minirnn.formats.folder import RunFolder
from minirnn.formats.records import Recipe
from minirnn.layers.charrnn import Sizes
from minirnn.text.corpus import Corpus
from minirnn.text.model import TextModel
from minirnn.text.overlap import Trained
from minirnn.text.reading import Source
from minirnn.training.config import Config
from minirnn.training.source import recorded_source


def check_same_shape(old: Sizes, config: Config) -> None:
    has: dict[str, set[object]] = {
        "cell": {old.cell.name},
        "layers": {len(old.hidden)},
        "hidden": set(old.hidden),
        "embed": {old.embed},
    }
    for name, values in has.items():
        wanted = getattr(config, name)
        if wanted is not None and {wanted} != values:
            actual = " and ".join(map(str, values))
            raise InputError(
                f"`{name}` {wanted} does not fit `init_from`, whose model has {actual}"
            )


def split_seed(base: Checkpoint) -> int | None:
    """The seed that chose the lines that a model has not trained on, if one did."""
    if base.training is None or not base.model.lines:
        return None
    return base.training.recipe.split_seed


def trained_by(base: Checkpoint, source: Source, encoding: str) -> Trained | None:
    """What the model has trained on, as far as that is known. `source` is the new text."""
    if base.trained_after:
        return base.trained_after
    if base.training is None or base.path is None:
        return None

    # Version 1 does not record it. But its text may be the new one, or still be where it was.
    recipe = base.training.recipe
    corpus = corpus_as_in(base, recipe, source, encoding)
    if corpus.digest != base.training.digest:
        with suppress(InputError):
            old_source = recorded_source(base.training.files, RunFolder(base.path.parent))
            corpus = corpus_as_in(base, recipe, old_source, recipe.encoding)
    if corpus.digest == base.training.digest:
        return corpus.trained_after
    if base.model.line_prints is not None:
        return Trained(base.model.line_prints)
    return None


def corpus_as_in(checkpoint: Checkpoint, recipe: Recipe, source: Source, encoding: str) -> Corpus:
    """A text, encoded and split in the way of the checkpoint's run."""
    return Corpus(
        source,
        lines=checkpoint.model.lines,
        val=recipe.val,
        seed=recipe.split_seed,
        encoding=encoding,
        known=checkpoint.model.vocabulary.chars,
        trained_before=checkpoint.trained_before,
        keep_blank_lines=recipe.keep_blank_lines,
    )


def all_line_prints(corpus: Corpus, old: TextModel | None) -> np.ndarray:
    """A line from an earlier run's text is a copy too."""
    if old is None or old.line_prints is None:
        return corpus.line_prints
    return np.union1d(corpus.line_prints, old.line_prints)

"""Make the trainer for a new run, or for one that goes on from its last checkpoint."""

from pathlib import Path

from msgspec.structs import replace

from minirnn.checks.cell import Cell
from minirnn.errors import InputError
from minirnn.formats.checkpoint import Checkpoint, check_storable, load_checkpoint
from minirnn.formats.folder import RunFolder
from minirnn.formats.records import Recipe, damaged
from minirnn.layers.cells import CELLS
from minirnn.layers.charrnn import CharRNN
from minirnn.text.corpus import Corpus
from minirnn.text.model import TextModel
from minirnn.text.reading import Source
from minirnn.training import transfer
from minirnn.training.config import Config
from minirnn.training.memory import check_memory
from minirnn.training.recipe import SOLVERS, batch_shape, choose_recipe
from minirnn.training.source import Settled, recorded_files, recorded_source, settle
from minirnn.training.trainer import Trainer


def new_trainer(
    source: Settled, config: Config, cell: Cell | None, base: Checkpoint | None
) -> Trainer:
    """`base` is the model to fine-tune, if there is one."""
    old = base.model if base else None
    if old:
        transfer.check_same_shape(old.network, config)
        cell = old.network.cell
    elif cell is None:
        cell = CELLS[config.cell or "lstm"]

    inherited_seed = transfer.split_seed(base) if base and config.lines else None
    corpus = Corpus(
        source,
        lines=config.lines,
        val=config.val,
        seed=config.seed if inherited_seed is None else inherited_seed,
        encoding=config.encoding,
        known=old.vocabulary.chars if old else (),
        trained_before=transfer.trained_by(base, source, config.encoding) if base else None,
    )
    recipe = choose_recipe(config, corpus, cell, old.network if old else None)
    recipe = replace(recipe, inherited_seed=inherited_seed)
    vocab_size = len(corpus.vocabulary)
    check_memory(recipe, vocab_size, cell)

    network = CharRNN(vocab_size, recipe.hidden, embed=recipe.embed, cell=cell, seed=recipe.seed)
    check_storable(network)  # before a folder is made
    if old:
        transfer.copy_weights(old.network, network)
    model = TextModel(network, corpus.vocabulary, config.lines)
    if config.lines:
        model.line_prints = transfer.all_line_prints(corpus, old)
    return Trainer(model, corpus, recipe, recorded_files(source))


def resumed_trainer(
    folder: RunFolder, source: Source | None, steps: int | None, cell: Cell | None
) -> tuple[Trainer, Settled]:
    """The trainer as it was last saved, and its text. `source` says where that is, if it moved."""
    checkpoint = load_checkpoint(folder.last, cell)
    model, saved = checkpoint.model, checkpoint.training
    if saved is None:
        raise InputError(f"{folder.last} holds only a model: fine-tune it with `init_from`")
    recipe = replace(saved.recipe, steps=steps or saved.recipe.steps)
    _check_recipe(recipe, model.network, folder.last)
    if recipe.steps < saved.progress.step:
        raise InputError(
            f"`steps` is the total, and {folder.path} has done {saved.progress.step:,} already"
        )

    try:
        if source is None:
            source = recorded_source(saved.files, folder)
        settled = settle(source, recipe.encoding)
        corpus = transfer.corpus_as_in(checkpoint, recipe, settled, recipe.encoding)
    except InputError as error:
        advice = "if it has moved, name its files too"
        raise InputError(f"{folder.path} needs its text ({error}): {advice}") from error
    if corpus.digest != saved.digest:
        raise InputError(
            f"the text has changed since {folder.path} began: put it back, or fine-tune on the "
            f"new text with `init_from` {folder.path}"
        )
    if batch_shape(recipe.batch, recipe.seq, corpus) != (recipe.batch, recipe.seq):
        raise damaged(folder.last, "its batch does not fit its text")
    check_memory(recipe, len(model.vocabulary), model.network.cell)

    trainer = Trainer(model, corpus, recipe, recorded_files(settled))
    trainer.restore(saved, checkpoint.arrays, folder.last)
    return trainer, settled


def _check_recipe(recipe: Recipe, network: CharRNN, path: Path) -> None:
    """Each value has been checked alone. These are the ways in which they must agree."""
    if recipe.hidden != network.widths or recipe.embed != network.embed:
        raise damaged(path, "its recipe is not for its model")
    _, usual_options = SOLVERS[recipe.solver]
    if unknown := recipe.solver_options.keywords().keys() - usual_options.keys():
        raise damaged(path, f"{recipe.solver} has no option {min(unknown)}")

"""What all figures share."""

import io
import warnings
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"


def save_figure(figure: Figure, out: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a run's name, in another script
        figure.savefig(out)


class ShownAxes(Axes):
    """Axes that a notebook shows as a picture, though pyplot knows nothing of them."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        save_figure(cast(Figure, self.figure), picture)
        return picture.getvalue()


def new_axes(width: float = 7, height: float = 4) -> Axes:
    """Axes that need no display, and leave pyplot's state alone."""
    return Figure((width, height), dpi=110, layout="constrained").add_subplot(axes_class=ShownAxes)

"""What all figures share."""

import io
from typing import cast

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"


def paler(colour: str) -> str:
    """Halfway to white."""
    red, green, blue = ((1 + part) / 2 for part in to_rgb(colour))
    return to_hex((red, green, blue))


def drawable(text: str) -> bool:
    """Do matplotlib's fonts have all its characters? Its default one has no Chinese, for one."""
    families = [FontProperties(family=[family]) for family in rcParams["font.family"]]
    fonts = [get_font(findfont(family)) for family in families]
    return all(any(font.get_char_index(ord(char)) for font in fonts) for char in text)


class ShownAxes(Axes):
    """Axes that a notebook shows as a picture, though pyplot knows nothing of them."""

    def _repr_png_(self) -> bytes:
        return _png(self)


def new_axes(width: float = 7, height: float = 4) -> Axes:
    """Axes that need no display, and leave pyplot's state alone."""
    return Figure((width, height), dpi=110, layout="constrained").add_subplot(axes_class=ShownAxes)


def show_live(axes: Axes) -> None:
    """Show the axes' figure in a notebook, in place of what the cell has shown so far."""
    from IPython.display import Image, clear_output, display  # every notebook has IPython

    picture = Image(_png(axes))
    clear_output(wait=True)  # the old picture stays until the new one comes, so nothing flickers
    display(picture)


def _png(axes: Axes) -> bytes:
    picture = io.BytesIO()
    cast(Figure, axes.figure).savefig(picture, format="png")
    return picture.getvalue()

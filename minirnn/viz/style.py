"""What all figures share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"


def new_axes(width: float = 7, height: float = 4) -> Axes:
    """Axes that need no display, and leave pyplot's state alone."""
    return Figure((width, height), dpi=110, layout="constrained").subplots()

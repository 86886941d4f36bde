"""minirnn: a small, readable autograd engine that trains recurrent networks fast.

The public names are listed in __init__.pyi. Each is imported when it is first used, so that a
program loads Numba or matplotlib only if it needs them, and `minirnn --help` loads not even NumPy.
"""

import lazy_loader

from minirnn.formats.pickles import stand_in_for_old_modules

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
stand_in_for_old_modules()

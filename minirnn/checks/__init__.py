"""What turns a mistake into a clear error, and the tools for looking at a tape.

Importing this package sets the core's hook, so that every op is checked.
"""

from minirnn.checks.graph import Graph
from minirnn.checks.hook import checked
from minirnn.checks.mat import Mat
from minirnn.core import tape

tape.hook = checked

__all__ = ["Graph", "Mat"]

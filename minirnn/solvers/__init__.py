"""Solvers: rules that turn gradients into steps."""

from minirnn.solvers.adam import Adam
from minirnn.solvers.base import Solver
from minirnn.solvers.nag import NAG
from minirnn.solvers.rmsprop import RMSprop
from minirnn.solvers.schedule import WarmupDecay
from minirnn.solvers.sgd import SGD
from minirnn.solvers.shampoo import Shampoo
from minirnn.solvers.stats import Stats

__all__ = ["NAG", "SGD", "Adam", "RMSprop", "Shampoo", "Solver", "Stats", "WarmupDecay"]

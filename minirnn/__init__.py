from minirnn.cells import *
from minirnn.engine import *
from minirnn.layers import *
from minirnn.solvers.rmsprop import RMSprop
from minirnn.solvers.adam import Adam
from minirnn.solvers.nag import NAG
from minirnn.solvers.base import Solver
from minirnn.solvers.schedule import WarmupDecay

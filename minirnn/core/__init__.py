"""The engine itself. Read tape.py, functions.py, cells.py and solver.py, in that order.

These four files train an LSTM with NumPy alone. The rest of minirnn adds conveniences, messages
for mistakes, and compiled kernels that compute the same numbers sooner.
"""

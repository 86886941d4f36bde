"""The engine itself. Read and import tape.py, functions.py, cells.py and solver.py, in that order.

They check nothing. The rest of minirnn adds error messages, more ops, and compiled kernels.
"""

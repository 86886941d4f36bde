"""Tests that write random programs, run each in two ways, and compare the results.

Compiled code is judged against the plain tape, and the plain tape against PyTorch. A failure
prints its program. For a long run, with other programs:

    MINIRNN_PROGRAMS=100 MINIRNN_SEED=1 pytest tests/programs

MINIRNN_PROGRAMS is the number of cells, and of solver rules, that are compiled. The programs that
need no new kernel are a fixed multiple of it.
"""

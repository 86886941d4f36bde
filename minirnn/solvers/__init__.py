"""Solvers: rules that turn gradients into steps."""

"""A training run: its settings, its step, its loop and its verdict."""

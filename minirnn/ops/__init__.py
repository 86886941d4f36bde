"""The ops that the core does without, and the methods of Mat that call them."""

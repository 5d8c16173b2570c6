"""The subcommands of `tagjax`, one a file: flags in, a few calls, a summary out.

Each has `add_flags` and `run`, and its docstring is its help. Only `run` may import JAX.
"""

"""Moved to `sharding`."""

from tagjax.numerics.sharding import fits, kept

__all__ = ["fits", "kept"]

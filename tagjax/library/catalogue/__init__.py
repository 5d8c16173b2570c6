"""What a library knows, in one SQLite file. Nothing here loads JAX, and only `store` has SQL."""

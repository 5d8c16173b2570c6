"""Scripts that build the package's data files, or try it on real ones."""

"""Changing the files of a library, so that each change can be taken back."""

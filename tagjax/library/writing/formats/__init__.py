"""Editing the keywords in the bytes of a sidecar or a JPEG, as the photo managers need them."""

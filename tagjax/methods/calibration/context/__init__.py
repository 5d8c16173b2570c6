"""Time, place and gear as explanations of a tag."""

"""How the defaults were chosen, on validation data."""

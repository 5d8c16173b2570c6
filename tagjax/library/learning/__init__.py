"""From a library to a model, and from that to suggestions, searches and evaluations."""

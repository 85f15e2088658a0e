"""The model of one run: where each tensor stands in it, and what feeds it."""

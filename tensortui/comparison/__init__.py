"""Pairing, alignment, metrics and verdicts."""

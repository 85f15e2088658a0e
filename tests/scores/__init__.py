"""Scores the verdicts on runs that it makes from public models: `python -m tests.scores`."""

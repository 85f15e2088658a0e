"""Pairing runs that call their model more than once: by position, or step by step."""

"""What a release could do and stored, so that every later one is held to it."""

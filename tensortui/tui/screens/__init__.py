"""The main screen, and those that cover it."""

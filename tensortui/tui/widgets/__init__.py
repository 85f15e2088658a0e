"""The parts of the main screen. They draw, and decide nothing."""

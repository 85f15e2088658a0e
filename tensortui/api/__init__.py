"""The Python interface, and what the command line and the explorer share with it."""

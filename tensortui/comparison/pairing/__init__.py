"""Which tensor of the test side stands for which of the reference."""

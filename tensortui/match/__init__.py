"""Which tensors of two runs are the same tensor, and how to lay one over the other."""

"""Running a PyTorch model on the tensors of its port. These modules import PyTorch."""

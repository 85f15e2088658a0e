"""Running a reference on its port's tensors. All modules but `onnx_points` import PyTorch."""

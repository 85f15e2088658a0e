"""One pass over two tensors: blocks, threads and the kernels that sum them."""

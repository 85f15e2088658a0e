"""Tensors, boxes, lazy views and errors. No I/O."""

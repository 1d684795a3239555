"""NumPy arrays: buffers, and the views of them."""

"""What layers and optimizers compute, on IR values."""

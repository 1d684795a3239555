"""What NumPy takes as an argument, and how it becomes an IR value or a real example."""

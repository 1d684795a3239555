"""NumPy's functions. Each translates NumPy's conventions, and leaves the mathematics to `ir.ops`."""

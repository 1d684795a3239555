"""Paddle's functions. Each translates Paddle's conventions, and leaves the mathematics to `ir.ops`."""

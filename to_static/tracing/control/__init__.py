"""Branches, loops and jumps on run-time values, and the joins after them."""

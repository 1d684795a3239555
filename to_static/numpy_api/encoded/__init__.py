"""NumPy's functions for records, dates and durations, written with those for numbers."""

"""Native code for each primitive. `compiler` walks a program, and the other modules fill its table."""

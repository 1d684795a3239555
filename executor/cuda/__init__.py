"""The GPU backend: the interpreter walks the program, and launches generated CUDA kernels through CuPy."""

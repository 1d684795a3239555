"""Writes LLVM text: numbers, arrays, vector loops and the memory that they use. It runs nothing."""

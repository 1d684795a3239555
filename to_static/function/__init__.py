"""The decorator, its cache of programs, and the transforms."""

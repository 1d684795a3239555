"""Rewrites Python functions so that each construct calls an operator."""

"""Reverse-mode differentiation: one set of rules, for the eager tape and for programs."""

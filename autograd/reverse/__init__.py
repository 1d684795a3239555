"""Reverse mode on programs: backward blocks, and the forward values that they need."""

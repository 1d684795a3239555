"""Tuples, lists, dicts and sets."""

"""Runs programs: in an interpreter, or as native code."""

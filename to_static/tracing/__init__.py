"""Runs a rewritten function on stand-ins, and records what it does as a program."""

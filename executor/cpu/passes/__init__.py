"""Rewrites of a program that come before its native code."""

"""Whole functions, compiled and compared with the same function left undecorated."""

"""Layers. A trace follows this package as it does a user's code, so every attribute that is read is guarded."""

"""Layers. A trace follows this package as it does a user's code, so every attribute that is read is guarded."""

from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)

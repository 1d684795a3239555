"""The primitives, but for a few of one backend's own. `ops` imports them all, and builds programs of them."""

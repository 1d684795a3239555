"""Every primitive, with all that there is to know about it. `ops` imports them all, and builds programs of them."""

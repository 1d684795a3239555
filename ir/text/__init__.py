"""Programs for people to read: as text, which parses back, and as pictures."""

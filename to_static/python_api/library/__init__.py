"""Built-ins, the standard library, and the way for any other call that is not the user's."""

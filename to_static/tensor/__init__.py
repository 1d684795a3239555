"""`Tensor`, with Paddle's names and conventions, eagerly and in traces."""

"""Files: weights and programs. None holds a pickle, and each is replaced in one step."""

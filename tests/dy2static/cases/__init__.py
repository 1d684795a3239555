"""The functions under test.

They stand outside the `test_*.py` files because pytest rewrites the `assert` statements there.
"""

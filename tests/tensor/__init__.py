# Importing this adds its rows to the op table.
from tests.tensor import network_rows  # noqa: F401

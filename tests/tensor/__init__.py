# Importing this adds its rows to the op table.
from tests.tensor import function_rows, network_rows, volume_rows  # noqa: F401

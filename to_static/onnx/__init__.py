"""Export to ONNX."""

from to_static.onnx import nodes as nodes  # It fills the table of writers.
from to_static.onnx.exporting import export

__all__ = ["export"]

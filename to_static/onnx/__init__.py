"""Export to ONNX."""

from to_static.onnx.exporting import export

__all__ = ["export"]

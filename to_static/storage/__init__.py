"""Files: weights, programs and ONNX models. None holds a pickle, and each is replaced in one step."""

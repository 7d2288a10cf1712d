"""Writing a graph as a standard ONNX model."""

"""The `onnxruntime` device, which hands a step to onnxruntime itself."""

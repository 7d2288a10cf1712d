"""Other projects' optimisers, run pass by pass, and any sequence of ONNX models, as traces."""

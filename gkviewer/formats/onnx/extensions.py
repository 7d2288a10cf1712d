"""The extensions of ONNX's forms. They stand apart from the reader, which is slow to import."""

TEXT_FORMS = {
    ".onnxtxt": "onnxtxt",
    ".onnxtext": "onnxtxt",
    ".textproto": "textproto",
    ".txtpb": "textproto",
    ".prototxt": "textproto",
    ".pbtxt": "textproto",
    ".json": "json",
    ".onnxjson": "json",
}
"""With the onnx package's name for each form."""
ORT_FORMAT = "this is onnxruntime's own .ort format, which cannot be read; open the .onnx file that it was made from"

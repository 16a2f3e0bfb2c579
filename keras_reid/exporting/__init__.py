"""SavedModel, ONNX and OpenVINO files, as numbered versions."""

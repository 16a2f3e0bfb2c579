"""SavedModel, ONNX and OpenVINO export."""

"""The ONNX Runtime provider and roikit.onnx."""

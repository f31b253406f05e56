"""Adapters -> bundles: merge, convert to ONNX or TFLite, quantise, and check the result against torch."""

"""Add ONNX graphs to an export, with a `predict.py` that needs neither torch nor this package."""

"""The code that an ONNX export carries. It may import only numpy, onnxruntime, tokenizers and `bundling.SHARED`."""

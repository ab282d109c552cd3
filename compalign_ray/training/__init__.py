"""Tasks and the one trainer. This package imports only torch, numpy and safetensors."""

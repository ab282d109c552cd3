"""The learners, which fit a model to a task. This package imports only torch, numpy and safetensors."""

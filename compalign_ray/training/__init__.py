"""The learners, which fit a model to a task. Only the convex one needs more than torch, numpy and safetensors."""

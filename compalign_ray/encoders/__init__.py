"""Pretrained Hugging Face encoders: finding their files, and reading texts with them."""

"""Writing a model that stands alone."""

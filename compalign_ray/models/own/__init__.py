"""Code of the user's own: a model, a fusion or a noise, which a space names as `module:variable`."""

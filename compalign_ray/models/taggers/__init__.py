"""The models that give each token a tag."""

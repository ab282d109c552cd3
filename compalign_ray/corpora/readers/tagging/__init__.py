"""Corpora in which each token has a tag."""

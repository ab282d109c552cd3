"""Composers that read a text as a sequence of words."""

"""One reader for each format, then splits, tokens and a vocabulary."""

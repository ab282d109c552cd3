"""From vector files and gensim to one matrix for each view."""

"""Score exported models on a labelled file, and compare them."""

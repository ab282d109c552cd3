"""One module for each corpus format, and the notations that several of them share."""

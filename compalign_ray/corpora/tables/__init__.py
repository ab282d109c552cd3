"""A user's table files, read row by row as text."""

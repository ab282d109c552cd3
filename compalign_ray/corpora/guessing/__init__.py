"""Guess the keys of a task from a user's table, for `init`."""

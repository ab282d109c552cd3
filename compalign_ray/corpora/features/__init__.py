"""The numeric and categorical columns that a table has beside its text."""

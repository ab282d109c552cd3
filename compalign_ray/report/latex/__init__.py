"""A table as LaTeX that needs no package, and fits a page."""

"""The parsers of Manning's 2015 lecture, which make the trees that the composers read."""

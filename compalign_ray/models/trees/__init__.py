"""The tree networks of Manning's 2015 lecture, and the arrays that carry their trees."""

"""Turn a space's corpus and views into the arrays that trials read, and give each trial its id."""

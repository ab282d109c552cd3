"""What to know before spending compute: a first space, what the inputs hold, and what a run will cost."""

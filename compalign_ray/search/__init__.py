"""Run a study: which trials are wanted, which are pruned, and where they run."""

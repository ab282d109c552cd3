"""What a study found: progress, tables and statistics, from the store alone."""

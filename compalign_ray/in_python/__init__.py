"""What the Python interface adds to the commands: tables in memory, and a model that is fitted in one call."""

"""The kinds of task, and their batches. This package imports only torch and numpy."""

"""The report over several tasks."""

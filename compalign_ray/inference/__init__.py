"""Exported models at work. They need neither the study, the vector files nor Ray."""

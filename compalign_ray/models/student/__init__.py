"""The student: a small network over word pieces, which is distilled from a study's best model."""

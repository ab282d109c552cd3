"""A model that stands alone: writing it from a study, and predicting with it."""

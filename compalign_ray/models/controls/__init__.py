"""Models that compose no word vectors, against which the others are measured."""

"""Training a classifier whose decision flows through a map that the lesion masks guide."""

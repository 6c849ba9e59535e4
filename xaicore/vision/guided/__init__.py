"""Training a classifier whose decision flows through a map that the lesion masks guide."""

from xaicore.vision.guided.improvement import compare_heads, improve_images

__all__ = ["compare_heads", "improve_images"]

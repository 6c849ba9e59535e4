"""Training tabular models on the ratings, and proving the effect on held-out rows."""

from xaicore.tabular.guided.improvement import REMEDIES, improve_table

__all__ = ["REMEDIES", "improve_table"]

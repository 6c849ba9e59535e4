"""Audit a model's explanations against what human experts know."""

__version__ = "0.1.0"

"""Audits of tabular models against per-feature ratings."""

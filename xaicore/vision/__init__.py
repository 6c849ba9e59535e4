"""Audits of image classifiers against lesion masks."""

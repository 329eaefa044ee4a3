"""Ablations from one file: variants, their runs and matches, and ratings with intervals."""

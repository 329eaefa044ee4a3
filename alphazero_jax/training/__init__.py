"""Losses, updates and the training loop."""

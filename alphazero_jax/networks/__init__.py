"""Flax modules, their inputs and their exported files."""

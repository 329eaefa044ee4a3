"""Evaluators, selection rules and the tree loop that runs them."""

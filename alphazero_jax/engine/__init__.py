"""The GTP engine and the review of games."""

"""Players, self-play, matches and ratings."""

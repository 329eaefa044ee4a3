"""What is kept of games: SGF files, training examples and the replay window."""

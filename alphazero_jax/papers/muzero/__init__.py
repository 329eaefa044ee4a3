"""MuZero (Schrittwieser et al., 2020): a learned model in place of the game, inside the search."""

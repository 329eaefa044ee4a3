"""One short file per system, and players from their text form."""

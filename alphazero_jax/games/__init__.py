"""Games: a pgx environment and what the rest of the library needs to know about it."""

"""SGF as people have it: archives, encodings, syntax, local habits, and the games inside."""

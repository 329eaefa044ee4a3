"""Settings of parts, the flags that change them, and the loading of a user's code."""

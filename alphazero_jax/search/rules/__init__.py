"""Selection rules: what one is, and those of the papers."""

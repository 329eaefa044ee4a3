"""The training loop in a work directory, and the stages that it runs."""

"""Files on disk: atomic writes, format versions, checkpoints and work directories."""

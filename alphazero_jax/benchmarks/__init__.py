"""Each hot path, timed beside its baseline."""

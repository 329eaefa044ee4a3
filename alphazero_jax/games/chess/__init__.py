"""Chess: its board, moves, planes and notation."""

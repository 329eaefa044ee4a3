"""Go on two boards, pgx's and a bitset board, behind one interface."""

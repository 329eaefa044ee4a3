"""Shogi and animal shogi: their boards, moves, planes and notation."""

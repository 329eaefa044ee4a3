"""Tic-tac-toe, a fake network and the papers' searches, in plain Python.

A board is a tuple of nine cells as its mover sees them: 1 for its own, 2 for the opponent's.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pgx

from alphazero_jax import Evaluation, Game

TIC_TAC_TOE = Game(pgx.make("tic_tac_toe"))
KEY = jax.random.key(0)
EMPTY = (0,) * 9

_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_RANDOM = np.random.default_rng(0)
_LOGITS = _RANDOM.normal(size=(3**9, 9)).astype(np.float32)
_VALUES = _RANDOM.uniform(-0.8, 0.8, 3**9).astype(np.float32)
_PLAYED = _RANDOM.integers(-1, 2, (3**9, 9), dtype=np.int8)


def scrambled(params, key, states):
    """The fake network: arbitrary, but a function of the position."""
    cells = states.observation.reshape(-1, 9, 2) * np.array([1, 2])
    rows = (cells.sum(axis=-1) * 3 ** np.arange(9)).sum(axis=-1)
    logits, value, played = (jnp.asarray(table)[rows] for table in (_LOGITS, _VALUES, _PLAYED))
    return Evaluation(logits, value, played=played)


def ignorant(params, key, states):
    return Evaluation(jnp.zeros(states.legal_action_mask.shape), jnp.zeros(len(states.rewards)))


step = jax.jit(TIC_TAC_TOE.step)
_start = jax.jit(TIC_TAC_TOE.start, static_argnums=1)


def states_after(moves, count=4):
    """The same line on pgx's board, in both seatings."""
    states = _start(KEY, count)
    states = states.replace(current_player=np.arange(count, dtype=np.int32) % 2)
    for move in moves:
        states = step(states, np.full(count, move))
    return states


def play(board, move):
    return tuple(2 if cell == move else (0, 2, 1)[mark] for cell, mark in enumerate(board))


def board_after(moves):
    return functools.reduce(play, moves, EMPTY)


def free(board):
    return [cell for cell in range(9) if not board[cell]]


def result(board):
    """For the mover; None while the game goes on."""
    if any(all(board[cell] == 2 for cell in line) for line in _LINES):
        return -1
    return None if free(board) else 0


@functools.cache
def minimax(board):
    if result(board) is not None:
        return result(board)
    return max(-minimax(play(board, move)) for move in free(board))


class Node:
    """Sums are for the mover. `first` and `first_wins` are RAVE's."""

    def __init__(self, board):
        row = sum(mark * 3**cell for cell, mark in enumerate(board))
        weights = {move: math.exp(_LOGITS[row, move]) for move in free(board)}
        self.prior = {move: weight / sum(weights.values()) for move, weight in weights.items()}
        self.board, self.raw, self.played = board, float(_VALUES[row]), _PLAYED[row].tolist()
        self.children, self.count, self.total = {}, 0, 0.0
        self.visits, self.sums, self.first, self.first_wins = ([0] * 9 for _ in range(4))
        self.record(self.raw, self.played)

    def record(self, value, played):
        self.count, self.total = self.count + 1, self.total + value
        for move in range(9):
            self.first[move] += played[move] == 1
            self.first_wins[move] += (played[move] == 1) * (value + 1) / 2

    def q(self, move, unvisited=0.0):
        return self.sums[move] / self.visits[move] if self.visits[move] else unvisited

    @property
    def value(self):
        return self.total / self.count


@dataclasses.dataclass
class Searcher:
    score: object
    threshold: int = 0
    forced: float = 0

    def run(self, root, simulations):
        for _ in range(simulations):
            self._simulate(root, self.forced)
        return root

    def _simulate(self, node, forced=0):
        def rank(move):
            owed = 0 < node.visits[move] < math.sqrt(forced * node.prior[move] * sum(node.visits))
            return math.inf if owed else self.score(node, move), node.prior[move]

        move = max(node.prior, key=rank)
        if move in node.children:
            below, played = self._simulate(node.children[move])
        else:
            board = play(node.board, move)
            if result(board) is not None:
                below, played = result(board), [0] * 9
            else:
                leaf = Node(board)
                below, played = leaf.raw, leaf.played
                if node.visits[move] + 1 > self.threshold:
                    node.children[move] = leaf
        played = [1 if cell == move else -mark for cell, mark in enumerate(played)]
        node.visits[move] += 1
        node.sums[move] -= below
        node.record(-below, played)
        return -below, played


def uct(c):
    def score(node, move):
        if not node.visits[move]:
            return math.inf
        bonus = math.sqrt(math.log(sum(node.visits)) / node.visits[move])
        return (node.q(move) + 1) / 2 + c * bonus

    return score


def rave(beta):
    def score(node, move):
        visits, first = node.visits[move], node.first[move]
        if not first:
            return 1.0
        weight = beta(sum(node.visits), visits, first) if visits else 1
        return (1 - weight) * (node.q(move) + 1) / 2 + weight * node.first_wins[move] / first

    return score


def alphago_zero(c, unvisited=lambda node: 0.0):
    def score(node, move):
        bonus = c * node.prior[move] * math.sqrt(sum(node.visits)) / (1 + node.visits[move])
        return node.q(move, unvisited(node)) + bonus

    return score


def katago_unvisited(node):
    return node.value - 0.2 * math.sqrt(sum(p for m, p in node.prior.items() if node.visits[m]))


def _growing_bonus(node, move, base):
    c = math.log((1 + node.count + base) / base) + 1.25
    return c * node.prior[move] * math.sqrt(node.count) / (1 + node.visits[move])


def alphazero(base=19652):
    return lambda node, move: (node.q(move, -1) + 1) / 2 + _growing_bonus(node, move, base)


def muzero(node, move):
    known = [node.value, *(node.q(other) for other in node.prior if node.visits[other])]
    scaled = (node.q(move, min(known)) - min(known)) / max(max(known) - min(known), 1e-8)
    return scaled + _growing_bonus(node, move, 19652)

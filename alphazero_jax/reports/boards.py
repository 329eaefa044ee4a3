"""Drawings of a Go board: a game, and what a network sees in a position."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from sgfmill import boards

from alphazero_jax.arena.judging import expected_owners
from alphazero_jax.errors import checks_arguments
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.go.coordinates import COLUMNS, to_row_column
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.games.go.position import Position
from alphazero_jax.games.go.record import GameRecord
from alphazero_jax.models.model import Evaluation, Network
from alphazero_jax.models.towers import judges_territory
from alphazero_jax.search.evaluators import NetworkEvaluator

_WOOD, _POLICY = "#e3c08a", "#0072b2"
_SMALLEST_SHOWN = 0.02


@checks_arguments
def plot_game(record: GameRecord, moves: int | None = None) -> Figure:
    """Returns a game after that many `moves`, or at its end, with each stone's move number."""
    size = record.size
    board = boards.Board(record.size)
    setup = record.black_stones, record.white_stones
    board.apply_setup(*([to_row_column(stone, size) for stone in side] for side in setup), [])
    numbers = {}
    for number, move in enumerate(record.moves[:moves]):
        if point := to_row_column(move, size):
            board.play(*point, record.colors[number].lower())
            numbers[move] = number + 1
    signs = {"b": 1, "w": -1, None: 0}
    stones = np.array([signs[stone] for row in reversed(board.board) for stone in row])

    figure = Figure(figsize=(5, 5.2), layout="constrained")
    axes = figure.subplots()
    title = f"{record.result} after {len(record.moves)} moves" if record.result else ""
    draw_board(axes, stones, size, title)
    for move in numbers.keys() & np.flatnonzero(stones).tolist():
        _label(axes, move, size, str(numbers[move]), "white" if stones[move] > 0 else "black")
    return figure


def plot_judgement(network: Network, komi: float) -> Figure:
    """Returns the policy and the ownership, a quarter of the way into a game by the raw policy."""
    game = GoGame(size=GO_SIZES[network.game])
    size = game.size
    position, evaluation = jax.device_get(_judge_opening(game, network, komi))
    mover = "Black" if position.sign > 0 else "White"
    policy = np.exp(evaluation.logits - evaluation.logits.max())
    policy /= policy.sum()

    figure = Figure(figsize=(8.8, 4.6), layout="constrained")
    first, second = figure.subplots(1, 2)
    has_value = "value" in network.config.parts(network.params)
    value = f", value {evaluation.value:+.2f}" if has_value else ""
    draw_board(first, position.stones, size, f"Policy in %: {mover} to play{value}")
    for move in np.flatnonzero(policy[:-1] >= _SMALLEST_SHOWN).tolist():
        mark_move(first, move, size, f"{100 * policy[move]:.0f}", policy[move] / policy.max())
    source = "" if judges_territory(network.config, game) else " in playouts"
    draw_board(second, position.stones, size, f"Ownership{source}: a larger square is surer")
    for move, owner in enumerate(evaluation.outputs["ownership"] * position.sign):
        side = 0.55 * abs(owner)
        color = "black" if owner > 0 else "white"
        x, y = np.subtract(_centre(move, size), side / 2)
        second.add_patch(Rectangle((x, y), side, side, fc=color, ec="grey", lw=0.4, zorder=3))
    return figure


@functools.partial(jax.jit, static_argnums=0)
def _judge_opening(game: GoGame, network: Network, komi: float) -> tuple[Position, Evaluation]:
    evaluator = NetworkEvaluator(network.config, game)
    key = jax.random.key(0)

    def play(states: pgx.State, _: None) -> tuple[pgx.State, tuple[pgx.State, Evaluation]]:
        evaluation = evaluator(network.params, key, states)
        move: Array = jnp.argmax(evaluation.logits[:, :-1], axis=-1)
        return game.step(states, move), (states, evaluation)

    _, judged = jax.lax.scan(play, game.start(key, 1, komi), length=game.size**2 // 4 + 1)
    states, evaluation = jax.tree.map(lambda field: field[-1], judged)
    if evaluation.ownership is None:
        owners = expected_owners(evaluator, network.params, key, states)
        evaluation = evaluation.replace(outputs={"ownership": owners})
    found = game.positions(states), evaluation
    position, evaluation = jax.tree.map(lambda field: field[0], found)
    return position, evaluation


def draw_sequence(axes: Axes, moves: Sequence[tuple[int, int]], size: int) -> None:
    """Draws numbered stones from pairs of a move and a sign, 1 for Black. Passes are left out."""
    stones = np.zeros(size * size + 1)
    for number, (move, sign) in enumerate(moves, start=1):
        if not stones[move] and move < size * size:
            stones[move] = sign
            _label(axes, move, size, str(number), "white" if sign > 0 else "black", scale=0.55)
    draw_board(axes, stones, size, "")
    axes.set(xticks=[], yticks=[])


def _centre(move: int, size: int) -> tuple[float, float]:
    point = to_row_column(move, size)
    assert point is not None
    return point[1], point[0]


def _label(axes: Axes, move: int, size: int, text: str, color: str, scale: float = 1) -> None:
    x, y = _centre(move, size)
    style = {"color": color, "fontsize": 90 * scale / size, "zorder": 4}
    axes.text(x, y, text, style, ha="center", va="center")


def mark_move(axes: Axes, move: int, size: int, text: str, strength: float) -> None:
    """Draws a labelled disc, fainter as `strength` falls from 1 to 0."""
    alpha = 0.15 + 0.85 * strength
    axes.add_patch(Circle(_centre(move, size), 0.42, color=_WOOD, zorder=2))
    axes.add_patch(Circle(_centre(move, size), 0.42, color=_POLICY, alpha=alpha, lw=0, zorder=2))
    _label(axes, move, size, text, "white" if strength > 0.5 else "black")


def draw_board(axes: Axes, stones: np.ndarray | Array, size: int, title: str) -> None:
    lines = np.arange(size)
    limits = (-0.6, size - 0.4)
    axes.hlines(lines, 0, size - 1, color="#4a3a20", linewidth=0.7, zorder=1)
    axes.vlines(lines, 0, size - 1, color="#4a3a20", linewidth=0.7, zorder=1)
    axes.set(xlim=limits, ylim=limits, aspect="equal", facecolor=_WOOD)
    axes.set_title(title, fontsize=11, parse_math=False)
    axes.set_xticks(lines, list(COLUMNS[:size]))
    axes.set_yticks(lines, [str(line + 1) for line in lines])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for move in np.flatnonzero(stones).tolist():
        color = "black" if stones[move] > 0 else "white"
        axes.add_patch(Circle(_centre(move, size), 0.47, fc=color, ec="black", lw=0.6, zorder=2))

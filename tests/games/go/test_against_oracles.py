"""Random games on the bitset board, compared with pgx and sgfmill at every position."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pgx.go
import pytest
from pgx._src.games.go import _count_scores
from sgfmill import boards

from alphazero_jax.games.go.coordinates import to_row_column
from alphazero_jax.games.go.env import BitsetGo, PgxGo
from alphazero_jax.games.go.position import area_score

SHARE_OF_POSITIONS = {5: 0.3, 6: 0.2, 9: 0.35, 13: 0.1, 19: 0.05}


@functools.partial(jax.jit, static_argnums=0)
def random_game(size, key):
    """Plays one game on three boards. It obeys superko, which pgx would punish."""
    max_moves = max(2 * size * size, 300)  # Long games on small boards run into superko.
    envs = (
        BitsetGo(size, max_moves, superko=True),
        BitsetGo(size, max_moves),
        pgx.go.Go(size=size, max_terminal_steps=max_moves),
    )
    rare_pass = jnp.zeros(size * size + 1).at[-1].set(-3.0)

    def step(states, key):
        logits = jnp.where(states[0].legal_action_mask, rare_pass, -jnp.inf)
        move = jax.random.categorical(key, logits)
        superko, simple, stock = states = [
            e.step(s, move) for e, s in zip(envs, states, strict=True)
        ]
        position = simple._board.position
        return states, {
            "move": move,
            "superko_mask": superko.legal_action_mask,
            "ours": (pgx_fields(simple), position, area_score(position.stones, 0)),
            "pgx": (
                pgx_fields(stock),
                PgxGo(size, max_moves, 7.5).position(stock),
                _count_scores(stock._x, size) @ jnp.array([1, -1]),
            ),
        }

    return jax.lax.scan(step, [env.init(key) for env in envs], jax.random.split(key, max_moves))[1]


def pgx_fields(state):
    names = ("current_player", "observation", "rewards", "terminated", "legal_action_mask")
    return {name: getattr(state, name) for name in names}


def sgfmill_masks(board, color, ko, earlier):
    """Returns the legal points under simple ko and under positional superko."""
    simple, superko = [], []
    for move in range(board.side**2):
        point, trial = to_row_column(move, board.side), None
        if board.get(*point) is None:
            trial = board.copy()
            trial.play(*point, color)
        placed = trial is not None and trial.get(*point) == color  # sgfmill allows suicide.
        simple.append(placed and point != ko)
        superko.append(placed and frozen(trial) not in earlier)
    return simple, superko


def frozen(board):
    return tuple(map(tuple, board.board))


def check_game(size, seed):
    """Returns the number of positions, and of those where only superko forbids some move."""
    game = jax.device_get(random_game(size, jax.random.key(seed)))
    jax.tree.map(np.testing.assert_array_equal, game["ours"], game["pgx"])
    fields, position, score = game["ours"]

    board, earlier, repeats = boards.Board(size), set(), 0
    for number, move in enumerate(game["move"]):
        point = to_row_column(move, size)
        ko = board.play(*point, "bw"[number % 2]) if point else None
        earlier.add(frozen(board))
        expected = [{"b": 1, "w": -1, None: 0}[stone] for row in board.board[::-1] for stone in row]
        assert position.stones[number].tolist() == expected
        assert score[number] == board.area_score()
        if fields["terminated"][number]:
            return number + 1, repeats
        simple, superko = sgfmill_masks(board, "wb"[number % 2], ko, earlier)
        assert fields["legal_action_mask"][number].tolist() == [*simple, True]
        assert game["superko_mask"][number].tolist() == [*superko, True]
        repeats += simple != superko
    raise AssertionError("the game did not end")


@pytest.mark.parametrize("size", SHARE_OF_POSITIONS)
def test_stones_moves_and_scores_agree(size, request):
    wanted = request.config.getoption("--positions") * SHARE_OF_POSITIONS[size]
    totals, games = np.zeros(2, int), 0
    while totals[0] < wanted or (size == 5 and totals[1] < 3):
        assert totals[1] or games < 500, "the sample never reached a superko"
        totals += check_game(size, seed=games)
        games += 1
    print(f"{size}x{size}: {totals[0]} positions, {totals[1]} with a superko ban")

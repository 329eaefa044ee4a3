"""Darkforest's planes and its targets, against plain Python."""

import dataclasses
import math

import jax
import numpy as np

import alphazero_jax as az
from alphazero_jax.games.go.coordinates import symmetries, to_vertex
from alphazero_jax.records.batches import draw_games
from alphazero_jax.records.datasets import open_data_set
from tests.games.go.reference import board_after
from tests.helpers import batch_of, play, random_record, run_of

DANS = {"3k": 1, "1d": 1, "5d": 5, "9d": 9, "2p": 9, "": 9}


def plain_planes(record, number):
    board, ages = board_after(record, number)
    planes, last = np.zeros((board.size, board.size, 25)), board.size - 1
    rank = record.white_rank if board.mover == 1 else record.black_rank
    for y, x in np.ndindex(board.size, board.size):
        at, side = planes[y, x], {board.mover: 0, -board.mover: 1}.get(board.stones.get((y, x)))
        if side is not None:
            at[3 * side + min(len(board.chain((y, x))[1]), 3) - 1] = 1
            at[10 + side] = math.exp(-0.1 * ages.get((y, x), math.inf))
        at[6], at[9 if side is None else 7 + side] = board.ko == (y, x), 1
        at[12] = not (0 < y < last and 0 < x < last)
        at[13] = math.exp(-0.5 * math.dist((y, x), (last / 2, last / 2)) ** 2)
        own, opposing = (
            min(
                (abs(y - p[0]) + abs(x - p[1]) for p, s in board.stones.items() if s == sign),
                default=math.inf,
            )
            for sign in (board.mover, -board.mover)
        )
        at[14], at[15], at[15 + DANS[rank]] = own < opposing, opposing < own, 1
    return planes


def next_three(record, number):
    """A pass, the end and a move out of turn are all the pass, and so is all after the last two."""
    moves, colors = record.moves[number : number + 3], record.colors[number : number + 3]
    in_turn = next((n for n in range(1, len(moves)) if colors[n] == colors[n - 1]), len(moves))
    return [*moves[:in_turn], 25, 25][:3]


def is_surrounded(point, own):
    """Only a pass or a move into the mover's own eye may go without a policy target."""
    row, column = divmod(point, 5)
    return all(own[p] for p in range(25) if abs(p // 5 - row) + abs(p % 5 - column) == 1)


def test_the_25_planes_and_3_targets_are_those_of_plain_python_under_each_symmetry(tmp_path):
    games = [
        dataclasses.replace(random_record(5, seed, 40), black_rank=black, white_rank=white)
        for seed, (black, white) in enumerate(zip(DANS, [*DANS][::-1], strict=True))
    ]
    sgf = b"".join(game.to_sgf() for game in games)
    sgf += b"(;SZ[5]AB[aa]AW[ba][ca];B[cc];W[cd];W[dd];B[];W[ab];B[bb])(;SZ[5];B[cc];W[bb])"
    (tmp_path / "games.sgf").write_bytes(sgf)
    games = [reading.record for reading in az.read_records(tmp_path / "games.sgf")]
    az.import_records(tmp_path / "games.sgf", tmp_path / "set")
    data, random = open_data_set(tmp_path / "set"), np.random.default_rng(0)
    draw = draw_games(data, az.make_game("go_5x5"), np.arange(8), 40, random)

    stage = run_of({"recipe": "darkfores1", "game": "go_5x5"}).stages["supervised"]
    turns, _ = stage.game.random_symmetries(jax.random.key(0), draw.weights.size)
    examples = jax.device_get(
        jax.jit(stage.learner.turned)(stage.examples(stage.load(draw)), turns)
    )

    seen, kos = set(), 0
    for row in np.flatnonzero(draw.weights):
        game, number = games[row // 40], draw.picks.flat[row]
        planes, moves = plain_planes(game, number).reshape(25, 25), next_three(game, number)
        ours = examples.inputs["planes"][row].reshape(25, 25)
        played = np.flatnonzero(examples.targets["policy"][row])
        if not examples.weights["policy"][row]:
            assert moves[0] == 25 or is_surrounded(moves[0], planes[:, 7])
            moves = moves[1:]
        fitting = [
            index
            for index, turn in enumerate(symmetries(5))
            if np.allclose(ours, planes[turn[:-1]], atol=1e-6)
            and turn[[*played, *examples.targets["later"][row]]].tolist() == moves
        ]
        assert fitting, f"game {row // 40}, move {number}"
        seen, kos = seen | {fitting[0]}, kos + planes[:, 6].sum()
    assert len(seen) == 8
    assert kos > 0


def test_a_player_sees_the_same_planes_and_the_standard_21_leave_four_out():
    record, game = random_record(5, 0, 30), az.make_game("go_5x5")
    state = play(game.env, " ".join(to_vertex(move, 5) for move in record.moves))
    model = run_of({"recipe": "darkforest"}).model
    ours = jax.jit(model.encode, static_argnums=0)(game, batch_of(state))["planes"][0]
    expected = plain_planes(random_record(5, 0, 31), 30)
    np.testing.assert_allclose(ours, np.delete(expected, range(12, 16), axis=-1), atol=1e-6)

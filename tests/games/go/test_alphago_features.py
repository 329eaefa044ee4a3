"""AlphaGo's planes, ladders and patterns, against plain Python."""

import itertools

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.alphago_planes import alphago_planes
from alphazero_jax.games.go.coordinates import from_vertex, symmetries, to_vertex
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.games.go.ladders import ladder_moves
from alphazero_jax.games.go.patterns import DIAMOND, SQUARE, features
from alphazero_jax.learning.replaying import replayer_of
from alphazero_jax.models.linear import linear_logits
from alphazero_jax.papers.alphago.networks import AlphaGo
from alphazero_jax.records.batches import draw_games
from alphazero_jax.records.datasets import open_data_set
from alphazero_jax.search.rollouts import _sample, roll_out
from tests.games.go.reference import Plain, planes_after
from tests.helpers import batch_of, play, random_record, stones

GO = az.make_game("go_9x9").env
features_of = jax.jit(features)


def empty_tables(policy):
    return AlphaGo().linear_policies.init(None, None)["params"][policy]


def test_the_49_planes_are_those_of_plain_python(request, tmp_path):
    games = [random_record(9, seed, 130) for seed in range(8)]
    if path := request.config.getoption("records"):
        read = (reading.record for reading in az.read_records(path) if reading.record)
        games = list(itertools.islice((game for game in read if len(game.moves) > 40), 0, 9000, 45))
        games = [game for game in games if game.size == games[0].size]
    (tmp_path / "games.sgf").write_bytes(b"".join(game.to_sgf() for game in games))
    assert not az.import_records(tmp_path / "games.sgf", tmp_path / "set").duplicates
    size, data = games[0].size, open_data_set(tmp_path / "set")
    game = GoGame(size=size)
    draw = draw_games(data, game, np.arange(len(games)), 16, np.random.default_rng(0))

    @jax.jit
    def planes(draw):
        boards = replayer_of(game, draw).picked()
        return alphago_planes(boards, jax.vmap(bitset.legal_moves)(boards)[:, :-1])

    ours = np.asarray(planes(draw))
    for row, number in enumerate(draw.picks.flat):
        wrong = np.argwhere(ours[row] != planes_after(games[row // 16], number)).tolist()
        assert wrong == [], f"game {row // 16}, move {number}"
    counts = ours.sum(axis=(0, 1, 2))
    assert np.flatnonzero(counts[:46] == 0).size < 6
    assert min(counts[44:46]) > 30
    print(
        f"{len(ours)} positions of {size}x{size}, with {counts[44:46]} ladder captures and escapes"
    )


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_ladders_cross_the_board_unless_a_stone_breaks_them(backend, request):
    """White's stone runs along the diagonal to the far corner, in each of the eight directions."""
    if backend == "gpu":
        request.getfixturevalue("forms_of_a_gpu")
    cases = [("", "", True), ("", "Q16", False), ("", "R16", False), ("", "K10", False)]
    cases += [("", "Q4", True), ("", "D16", True), ("N13", "Q16", True)]
    boards, expected = [], []
    for (black, white, is_caught), turn in zip(
        cases * 8, np.repeat(symmetries(19), 7, 0), strict=True
    ):
        for atari, mover, move in (("", 1, "D5"), ("D5", -1, "E4")):
            board = stones(19, f"C4 D3 E3 {atari} {black}", f"D4 {white}")[turn[:-1]]
            boards.append(board * mover)
            expected.append((np.argsort(turn)[from_vertex(move, 19)], is_caught == (mover == 1)))

    @jax.jit
    def read(boards):
        start = bitset.empty_board(19, 0, 0)
        return ladder_moves(jax.vmap(bitset.set_up, (None, 0))(start, boards).position)

    found = np.asarray(read(np.stack(boards)))
    for row, (move, is_marked) in enumerate(expected):
        assert found[row % 2, row, move] == is_marked, cases[row // 2 % 7]
    for row in range(0, 14, 2):
        plain = Plain(19, {divmod(p, 19): int(boards[row][p]) for p in np.flatnonzero(boards[row])})
        assert {19 * y + x for y, x in plain.captures((15, 3))} == {*np.flatnonzero(found[0, row])}


def test_two_patterns_have_one_hash_exactly_if_a_symmetry_links_them():
    state, hashes = GO.init(jax.random.key(0)), {SQUARE: set(), DIAMOND: set()}
    flips = list(itertools.product((1, -1), (1, -1), (1, -1)))
    for number, move in enumerate(random_record(9, 1, 60).moves):
        state = play(GO, to_vertex(move, 9), state)
        if number % 7:
            continue
        position, found = jax.device_get((GO.position(state), features_of(GO.board(state))))
        cells = position.stones * (1 - 2 * position.color) * np.minimum(position.liberties, 3)
        cells = np.pad(cells.reshape(9, 9), 2, constant_values=9)
        for offsets, ours in ((SQUARE, found.square), (DIAMOND, found.diamond)):
            for point, (y, x) in enumerate(np.ndindex(9, 9)):
                turned = (
                    [(a * dy, b * dx)[::order] for dy, dx in offsets] for a, b, order in flips
                )
                plain = min(
                    tuple(cells[y + 2 + dy, x + 2 + dx] for dy, dx in each) for each in turned
                )
                hashes[offsets].add((plain, int(ours[point])))
    for pairs in hashes.values():
        assert 100 < len(pairs) == len(dict(pairs)) == len({ours for _, ours in pairs})


@pytest.mark.parametrize(
    ("moves", "table", "expected"),
    [
        ("E5 E4 A9 D5 A8 F5", "saves", "E6"),
        ("A1 A2 B2 J9 J1 B3 A3 B1", "saves", "A2 C1"),
        ("A1 A2 J9 B2", "saves", ""),
        ("A2 A1 J9 E5", "captures", "B1"),
        ("J9 A2 J8 C1", "self_atari", "A1"),
        ("E5 A1", "neighbour", "A2 B2 B1"),
        ("E5 A1", "response", "A2 A3 B2 B1 C1"),
        ("E5 pass", "response", ""),
        ("A2 A1 B2 B1 C2 C1 J9 pass D1", "nakade", "B1 C1"),
    ],
)
def test_a_feature_of_the_linear_policies_marks_its_moves(moves, table, expected):
    state, tables = play(GO, moves), empty_tables("tree")
    tables["captures"] = tables["saves"]  # Darkforest's alone.
    logits = jax.jit(linear_logits)(
        tables | {table: tables[table] + 1}, features_of(GO.board(state))
    )
    marked = np.flatnonzero((logits != 0) & state.legal_action_mask[:-1])
    assert set(marked) == {from_vertex(vertex, 9) for vertex in expected.split()}


def test_distances_are_to_the_last_two_moves():
    distances = features_of(GO.board(play(GO, "J9 A1 C2"))).distances
    assert distances[:, from_vertex("E5", 9)].tolist() == [5, 8]


def test_a_rollout_samples_the_softmax_of_the_allowed_moves():
    logits, allowed = np.log(np.float32([1, 9, 3, 1e-12, 4])), np.array([1, 0, 1, 1, 1], bool)
    sample = jax.jit(jax.vmap(_sample, (None, None, 0)))
    draws = (np.arange(800, dtype=np.float32) + 0.5) / 800
    assert np.bincount(sample(logits, allowed, draws)).tolist() == [100, 0, 300, 0, 400]
    assert set(sample(logits, allowed & False, draws).tolist()) == {5}


def test_rollouts_capture_what_is_dead_and_score_for_the_mover():
    env = az.make_game("go_5x5").env
    black = "A2 B1 B2 B3 A4 B4 B5 C1 C2 C3 C4 C5 D1 D2 D3 D4 D5"
    state = jax.jit(env.with_stones)(env.init(jax.random.key(0)), stones(5, black, "E2 E3 E4"))
    states = [
        env.with_turn(env.with_komi(state, komi), color)
        for komi in (24.5, 25.5)
        for color in (0, 1)
    ]
    tables, boards = empty_tables("rollout"), env.board(batch_of(*states))
    results, counts = jax.jit(roll_out, static_argnums=3)(tables, jax.random.key(0), boards, 200)
    assert results.tolist() == [1, -1, -1, 1]
    assert min(counts) >= 2

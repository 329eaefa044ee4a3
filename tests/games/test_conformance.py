"""What every game must do. Each is traced with one recipe, and `--thorough` trains all three."""

import itertools

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.arena.arena import Arena
from alphazero_jax.game_names import PGX_GAMES
from alphazero_jax.learning import packing
from tests.helpers import SMALLEST, random_games

RECIPES = ("alphazero", "gumbel", "fast")
TRACED = {"gumbel": ("hex", "animal_shogi"), "fast": ("connect_four", "gardner_chess")}
TRACED |= {"alphazero": ("othello", "tic_tac_toe")}  # test_values.py traces chess and shogi.


@pytest.mark.parametrize("name", PGX_GAMES)
def test_a_game_conforms(name, tmp_path, request):
    game = az.make_game(name)
    check_rules_and_notation(game)
    if game.symmetry_table:
        check_symmetries(game)
    for recipe in RECIPES:
        settings = SMALLEST | {"recipe": recipe, "game": name}
        if request.config.getoption("--thorough"):
            check_training(game, tmp_path / recipe, settings)
        elif name in TRACED[recipe]:
            assert az.dry_run(settings).parameters > 0


def check_rules_and_notation(game):
    notation = game.notation
    for arena in random_games(game):
        row = np.flatnonzero(arena.live)[0]
        state = arena.state(row)
        legal = np.flatnonzero(state.legal_action_mask).tolist()
        assert 0 < len(legal) <= (game.most_legal or game.num_actions)
        if len(arena.moves[row]) % 16 == 3:
            assert len({notation.name(state, move) for move in legal}) == len(legal)
            assert game.parse_move(state, game.move_name(state, legal[-1])) == legal[-1]
            assert str(notation.draw(state, arena.colors[row]))
            planes, policy = np.array(arena.states.observation), arena.states.legal_action_mask / 4
            sample = planes[arena.live], policy[arena.live]
    assert max(map(len, arena.moves)) <= game.max_moves
    assert all(arena.record(row, "a", "b").points is not None for row in range(len(arena.moves)))

    def through_replay(planes, policy):
        inputs = {"planes": planes}
        unpacked = packing.unpack_inputs(game, packing.pack_inputs(game, inputs, planes), inputs)
        return unpacked["planes"], packing.unpack_policy(game, packing.pack_policy(game, policy))

    jax.tree.map(np.testing.assert_array_equal, jax.jit(through_replay)(*sample), sample)


def check_symmetries(game):
    """pgx plays each turned game, and must see the turned planes, moves and result.

    Some games start lopsided, so their turned games exist only if the start turns with them.
    """
    *_, arena = itertools.islice(random_games(game), 61)
    moves, table = arena.moves[0][:60], game.symmetry_table
    first = Arena(game, [()], 4).state(0)
    for symmetry in map(az.Symmetry, *table):
        if not (symmetry.turn(first.observation) == first.observation).all():
            continue
        pair, back = Arena(game, [(), ()], 4), np.argsort(symmetry.moves)
        for move in moves:
            pair.play(np.arange(2), np.array([move, back[move]]))
            plain, turned = pair.state(0), pair.state(1)
            np.testing.assert_array_equal(symmetry.turn(plain.observation), turned.observation)
            legal = plain.legal_action_mask[symmetry.moves]
            np.testing.assert_array_equal(legal, turned.legal_action_mask)
            np.testing.assert_array_equal(plain.rewards, turned.rewards)


def check_training(game, workdir, settings):
    az.train(workdir, settings)
    (line,), network = az.read_metrics(workdir), az.load_network(workdir)
    first = az.load_network(workdir / "snapshots" / "000000.safetensors")
    assert (network.game, line["policy_loss"] > 0) == (game.name, True)
    assert any(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), first, network)))


def test_the_first_player_is_credited_with_either_id():
    arena = Arena(az.make_game("tic_tac_toe"), [(0, 3, 1, 4, 2), (0, 3, 1, 4, 8, 5)], batch=2)
    assert [arena.record(row, "a", "b").result for row in (0, 1)] == ["1-0", "0-1"]

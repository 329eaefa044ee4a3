"""What every game must do. Each is traced with one recipe, and `--thorough` trains all three."""

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.game_names import PGX_GAMES
from alphazero_jax.play.table import Table
from alphazero_jax.records import packing
from tests.helpers import SMALLEST, random_games

RECIPES = ("alphazero", "gumbel", "fast")
TRACED = {"gumbel": ("hex", "animal_shogi"), "fast": ("connect_four", "gardner_chess")}
TRACED |= {"alphazero": ("othello", "tic_tac_toe")}  # test_papers.py traces chess and shogi.


@pytest.mark.parametrize("name", PGX_GAMES)
def test_a_game_conforms(name, tmp_path, request):
    game = az.make_game(name)
    check_rules_and_notation(game)
    for recipe in RECIPES:
        settings = SMALLEST | {"recipe": recipe, "game": name}
        if request.config.getoption("--thorough"):
            check_training(game, tmp_path / recipe, settings)
        elif name in TRACED[recipe]:
            assert az.dry_run(settings).parameters > 0


def check_rules_and_notation(game):
    traits, notation = game.traits, game.traits.notation
    for table in random_games(game):
        lane = np.flatnonzero(table.live)[0]
        state = table.state(lane)
        legal = np.flatnonzero(state.legal_action_mask).tolist()
        assert 0 < len(legal) <= (traits.most_legal or game.num_actions)
        if len(table.moves[lane]) % 16 == 3:
            assert len({notation.name(state, move) for move in legal}) == len(legal)
            assert notation.parse(state, notation.name(state, legal[-1])) == legal[-1]
            assert notation.draw(state, table.colors[lane])
            planes, policy = np.array(table.states.observation), table.states.legal_action_mask / 4
            sample = planes[table.live], policy[table.live]
    assert max(map(len, table.moves)) <= game.max_moves
    assert all(table.record(lane, "a", "b").points is not None for lane in range(len(table.moves)))

    def through_replay(planes, policy):
        unpacked = packing.unpack_planes(traits, planes, *packing.pack_planes(traits, planes))
        policy = packing.unpack_policy(game.num_actions, *packing.pack_policy(traits, policy))
        return unpacked, policy

    jax.tree.map(np.testing.assert_array_equal, jax.jit(through_replay)(*sample), sample)


def check_training(game, workdir, settings):
    az.train(workdir, settings)
    (line,), network = az.read_metrics(workdir), az.load_network(workdir)
    first = az.load_network(workdir / "snapshots" / "000000.safetensors")
    assert (network.game, line["policy_loss"] > 0) == (game.name, True)
    assert any(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), first, network)))


def test_the_first_player_is_credited_with_either_id():
    table = Table(az.make_game("tic_tac_toe"), 0, [(0, 3, 1, 4, 2), (0, 3, 1, 4, 8, 5)], batch=2)
    assert [table.record(lane, "a", "b").result for lane in (0, 1)] == ["1-0", "0-1"]

"""What a match does for its players between their moves: memory and the clock."""

import dataclasses
import itertools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.arena import compiled
from alphazero_jax.arena.arena import Arena
from alphazero_jax.arena.clock import Clock
from alphazero_jax.runtime import make_mesh
from alphazero_jax.search.players import NO_MOVE, Decision, Player
from tests.helpers import fake_engine
from tests.search.reference import ignorant


@dataclasses.dataclass(frozen=True)
class Rememberer(Player):
    """Plays the legal move that the sum of all the moves it has seen points to."""

    def init(self, states):
        return jnp.zeros(len(states.rewards), jnp.int32)

    def observe(self, memory, moves):
        return jnp.where(moves == NO_MOVE, 0, memory + moves)

    def decide(self, key, states, memory=None, simulations=None):
        legal = states.legal_action_mask
        move = jnp.argmax(legal * (1 + (jnp.arange(26) == (memory[:, None] + 7) % 25)), axis=-1)
        return Decision(move, legal * 0.0, move * 0.0, memory)


@pytest.mark.parametrize("rival", ["random", fake_engine("pass")])
def test_a_player_remembers_every_move_of_its_own_game(rival):
    pairs, checked = 140 if rival == "random" else 2, 0
    settings = {"game": "go_5x5", "pairs": pairs, "opening_moves": 1}
    for game in az.match([Rememberer(), rival], settings).games:
        moves = game.record.moves
        for number in range(2 if game.black == 0 else 1, min(len(moves), 5), 2):
            expected = (7 + sum(moves[2 if game.black == 0 else 0 : number])) % 25
            if expected not in (*moves[:number], 0, 4, 20, 24):  # Surely legal.
                assert moves[number] == expected
                checked += 1
    assert checked >= pairs


@pytest.mark.parametrize(
    ("overhead", "most", "expected"), [(0, 999, 200), (0.05, 999, 100), (0, 30, 30), (1, 99, 1)]
)
def test_a_clock_finds_the_simulations_that_fit(overhead, most, expected):
    clock = Clock(seconds=0.1, most=most).after(5.0)  # The first call is slow.
    while not clock.is_set:
        clock = clock.after(overhead + clock.simulations / 2000)
    assert clock.simulations == pytest.approx(expected, rel=0.25)
    for _ in range(20):
        clock = clock.after(overhead + clock.simulations / 2000)
    assert clock.simulations == expected


@dataclasses.dataclass(frozen=True)
class BudgetTeller(Player):
    """Plays the point whose number is its budget."""

    def decide(self, key, states, memory=None, simulations=None):
        move = jnp.full(len(states.rewards), simulations)
        return Decision(move, states.legal_action_mask * 0.0, move * 0.0, memory)


@pytest.mark.parametrize(("seconds", "budget"), [(0.001, 20), (1.0, 1)])
def test_a_clock_sets_the_budget_by_the_time_that_a_move_takes(monkeypatch, seconds, budget):
    clock = types.SimpleNamespace(perf_counter=itertools.count(step=seconds).__next__)
    monkeypatch.setattr(compiled, "time", clock)
    game, key = az.make_game("go_5x5"), jax.random.key(0)
    arena = Arena(game, [()], 1)
    player = compiled.CompiledPlayer(BudgetTeller(game=game), make_mesh(1), 1, Clock(0.1, most=20))
    player.start(arena, key)
    assert player.choose(arena, np.array([0]), key) == [budget]


def test_kept_trees_stay_on_the_devices():
    game, key = az.make_game("tic_tac_toe"), jax.random.key(0)
    search = az.Search(az.Uct(), 20, reuse_tree=True, game=game, evaluator=ignorant)
    player, arena = compiled.CompiledPlayer(search, make_mesh(), 4), Arena(game, [(4,)] * 6, 4)
    player.start(arena, key)
    player.choose(arena, np.array([0, 1, 2, 5]), key)
    visits = player._memory.trees.node_visits
    assert len(visits.devices()) == jax.device_count()
    assert sorted(visits[:, 0].tolist())[-5:] == [0, 21, 21, 21, 21]


@pytest.mark.parametrize(
    "spec", ["flat_mc", "uct:threshold=1,leaves=4", "rave:seconds=10,reuse_tree=true"]
)
def test_classical_players_beat_random(spec):
    spec += f"{',' if ':' in spec else ':'}simulations=100"
    winner, _ = az.match([spec, "random"], {"game": "go_5x5", "komi": 0.5, "pairs": 4}).players
    assert winner.wins >= 7


def test_one_position_is_searched_and_drawn():
    found = az.search_position("uct:simulations=60", "C3 B2", {"game": "go_5x5"})
    assert (found.visits.sum(), found.visits[12], found.stones[12]) == (60, 0, 1)
    labels = [text.get_text() for text in az.plot_tree(found, moves=5).axes[0].texts]
    assert len(labels) == 6
    assert f"{found.move}: {found.visits.max()}" in labels
    assert sum(int(text.get_text()) for text in az.plot_visits(found).axes[0].texts) == 60


@pytest.mark.parametrize(
    ("game", "moves", "best"), [("connect_four", "1 2 1 2 1 2", "1"), ("gardner_chess", "b3", None)]
)
def test_a_position_of_any_game_is_searched_and_drawn(game, moves, best):
    found = az.search_position(az.Search(az.Uct(), 300, evaluator=ignorant), moves, {"game": game})
    assert (found.visits.sum(), found.move) == (300, best or found.name(found.visits.argmax()))
    (bars,) = az.plot_visits(found).axes
    assert bars.get_yticklabels()[0].get_text() == found.move
    assert bars.texts[-1].get_text() == found.board
    labels = [text.get_text() for text in az.plot_tree(found).axes[0].texts]
    assert f"{found.move}: {found.visits.max()}" in labels


@pytest.mark.parametrize(
    ("player", "moves", "message"),
    [
        ("random", "", "does not search"),
        ("uct:seconds=1", "", "number of simulations"),
        ("uct", "C3 C3", "move 2: 'C3' is not a legal move"),
        ("uct", "Z9", "move 1: 'Z9' is not a legal move"),
        ("uct", "pass pass", "ends the game"),
    ],
)
def test_a_position_that_cannot_be_searched_is_refused(player, moves, message):
    with pytest.raises(az.UserError, match=message):
        az.search_position(player, moves, {"game": "go_5x5"})

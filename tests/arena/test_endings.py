import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.games.go.coordinates import from_vertex
from tests.helpers import fake_engine

# Black has the left four columns of 7x7, and White the other three and a dead stone at A4.
WALLS = " ".join(f"D{row} E{row}" for row in range(1, 8))
OPEN_AREA = f"{WALLS} C2 A4"
# Here every point of Black's area is beside its stones, and C1 is a second eye.
PASS_ALIVE = f"{WALLS} {' '.join(f'B{row} pass' for row in range(1, 8))} C2 A4"


@dataclasses.dataclass(frozen=True)
class Passer(az.Player):
    """Passes whenever it may, and else plays nearest to A4."""

    def decide(self, key, states, memory=None, simulations=None):
        rows, columns = np.divmod(np.arange(49), 7)
        row, column = divmod(from_vertex("A4", 7), 7)
        order = np.append(-abs(rows - row) - abs(columns - column), 1.0)
        move = jnp.argmax(jnp.where(states.legal_action_mask, order, -jnp.inf), axis=1)
        return az.Decision(move, jnp.eye(50)[move], jnp.zeros(len(move)))


def games_from(position, players, komi=0.5):
    return az.match(players, {"game": "go_7x7", "komi": komi, "position": position}).games


def test_a_stone_in_a_pass_alive_area_is_dead_as_it_stands():
    for game in games_from(PASS_ALIVE, [Passer(), Passer()], komi=4.5):
        assert (game.record.result, game.disputed) == ("B+2.5", False)
        assert game.record.comment == "Dead in a pass-alive area: A4."
        assert len(game.record.moves) == len(PASS_ALIVE.split()) + 2


def test_play_goes_on_until_other_dead_stones_are_captured():
    for game in games_from(OPEN_AREA, [Passer(), Passer()]):
        assert (game.record.result, game.record.comment, game.disputed) == ("B+6.5", "", False)
        further = [move for move in game.record.moves[len(OPEN_AREA.split()) :] if move != 49]
        assert sorted(further) == sorted(from_vertex(each, 7) for each in ("A3", "A5", "B4"))


def test_the_judge_decides_for_an_engine_that_will_not_capture():
    ours_is_black, engine_is_black = games_from(OPEN_AREA, [Passer(), fake_engine("pass")])
    assert (ours_is_black.record.result, ours_is_black.disputed) == ("B+6.5", False)
    assert (engine_is_black.record.result, engine_is_black.disputed) == ("B+6.5", True)
    assert engine_is_black.record.comment == "Judged dead: A4."


@pytest.mark.parametrize(("komi", "result"), [(7.5, "W+21.5"), (-20.5, "B+6.5")])
def test_dead_stones_that_cannot_change_the_winner_cost_no_moves(komi, result):
    for game in games_from(OPEN_AREA, [Passer(), Passer()], komi):
        assert game.record.result == result
        assert len(game.record.moves) == len(OPEN_AREA.split()) + 2


@dataclasses.dataclass(frozen=True)
class Filler(az.Player):
    """Never passes, and expects each side to keep its part of the board with some `confidence`."""

    confidence: float = 1.0

    def decide(self, key, states, memory=None, simulations=None):
        blacks_part = np.where(np.arange(49) % 7 < 4, 1.0, -1.0)
        ownership = self.confidence * self.game.positions(states).sign[:, None] * blacks_part
        move = Passer().decide(key, states.replace(legal_action_mask=without_pass(states))).move
        outputs = {"ownership": ownership}
        return az.Decision(move, jnp.eye(50)[move], jnp.zeros(len(move)), outputs=outputs)


def without_pass(states):
    legal = states.legal_action_mask
    return legal.at[:, -1].set(~legal[:, :-1].any(axis=1))


def test_a_network_answers_a_pass_once_it_is_sure_who_has_won():
    for game in games_from(f"{WALLS} pass", [Filler(), Filler()]):
        assert (game.record.result, len(game.record.moves)) == ("B+6.5", 16)
    for game in games_from(f"{WALLS} pass", [Filler(confidence=0.5)] * 2):
        assert len(game.record.moves) > 20


def test_a_winning_network_captures_before_it_answers_a_pass():
    game = games_from(f"{OPEN_AREA} C3 pass", [Filler(), Passer()])[0]
    further = [move for move in game.record.moves[len(OPEN_AREA.split()) + 2 :] if move != 49]
    assert (game.record.result, len(further)) == ("B+6.5", 3)

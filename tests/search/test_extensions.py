"""A user's extensions and tree loop compose with ours."""

import dataclasses

import jax
import numpy as np

import alphazero_jax as az
from tests.helpers import POOLED
from tests.search.reference import KEY, TIC_TAC_TOE, scrambled, states_after


@dataclasses.dataclass(frozen=True)
class Changed:
    inner: object
    factor: float
    term: float

    def __call__(self, params, key, states):
        found = self.inner(params, key, states)
        return found.replace(value=self.factor * found.value + self.term)


@dataclasses.dataclass(frozen=True)
class Affine(az.Extension):
    factor: float = 1.0
    term: float = 0.0

    def evaluator(self, search, evaluator):
        return Changed(evaluator, self.factor, self.term)


@dataclasses.dataclass(frozen=True)
class InHalves(az.TreeLoop):
    def grow(self, search, expand, key, trees, simulations):
        for part in (simulations // 2, simulations - simulations // 2):
            trees = az.LinearLoop().grow(search, expand, key, trees, part)
        return trees


def tree_of(**keys):
    search = az.Search(az.Puct(), 21, game=TIC_TAC_TOE, **{"evaluator": scrambled} | keys)
    return jax.jit(search.decide)(KEY, states_after([4])).tree


def test_extensions_wrap_a_search_in_their_order():
    wrapped = tree_of(extensions=[Affine(term=0.5), Affine(factor=0.25)])
    by_hand = tree_of(evaluator=Changed(scrambled, 0.25, 0.125))
    np.testing.assert_allclose(wrapped.raw_values, by_hand.raw_values, atol=1e-6)
    np.testing.assert_array_equal(wrapped.children_visits, by_hand.children_visits)


def test_a_users_loop_can_be_made_of_ours():
    np.testing.assert_array_equal(
        tree_of(loop=InHalves()).children_visits, tree_of().children_visits
    )


def test_keys_name_them_and_they_go_with_a_search_for_the_score():
    keys = (
        f"objective=score,extensions={__file__}:Affine,factor=0,term=0.25,loop={__file__}:InHalves"
    )
    player = az.make_player(f"gumbel:net={POOLED},simulations=4,{keys}")
    assert [type(each).__name__ for each in player.extensions] == ["ScoreObjective", "Affine"]
    assert type(player.loop).__name__ == "InHalves"
    assert az.search_position(player).tree.raw_values.tolist() == [0.25] * 5

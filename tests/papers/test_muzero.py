import functools

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.papers.muzero import MuZero, UnrolledHead
from tests.helpers import SMALLEST, newest_header, run_of

KEY, GAME = jax.random.key(0), az.make_game("tic_tac_toe")
MODEL = MuZero(blocks=1, channels=4)


@pytest.fixture(scope="module")
def network():
    """Its zeros are random too, so that its policy and its value vary."""
    random = np.random.default_rng(0)
    shapes = MODEL.param_shapes(GAME)
    params = jax.tree.map(lambda like: np.float32(0.3 * random.normal(size=like.shape)), shapes)
    return az.Network(MODEL, GAME.name, params)


@jax.jit
def after(params, hidden, moves):
    return MODEL.apply(GAME, params, {"planes": hidden, "move": moves})


def test_the_search_makes_the_visits_of_stock_gumbel_muzero(network):
    states = GAME.after("b2 a1")
    player = az.make_player("gumbel:simulations=24,considered=4", network).replace(game=GAME)
    completed = functools.partial(  # Our scale is for values on [0, 1].
        mctx.qtransform_completed_by_mix_value, value_scale=0.5, rescale_values=False
    )
    ours = jax.jit(player.decide)(KEY, states)

    def recurrent(params, key, moves, hidden):
        found = after(params, hidden, moves)
        fields = {"reward": 0 * found.value, "discount": 0 * found.value - 1, "value": found.value}
        return mctx.RecurrentFnOutput(prior_logits=found.logits, **fields), found.outputs["hidden"]

    @jax.jit
    def stock(params):
        found = MODEL.apply(GAME, params, {"planes": states.observation})
        fields = {"prior_logits": found.logits, "value": found.value}
        root = mctx.RootFnOutput(embedding=found.outputs["hidden"], **fields)
        keys = {"max_num_considered_actions": 4, "gumbel_scale": 0, "qtransform": completed}
        return mctx.gumbel_muzero_policy(
            params, KEY, root, recurrent, 24, ~states.legal_action_mask, **keys
        )

    theirs = stock(network.params)
    np.testing.assert_array_equal(ours.tree.children_visits, theirs.search_tree.children_visits)
    assert np.ptp(ours.tree.raw_values) > 0.01
    np.testing.assert_allclose(ours.policy, theirs.action_weights, atol=1e-5)


def test_training_unrolls_the_steps_that_the_search_takes(network):
    planes, later = np.random.default_rng(0).random((2, 3, 3, 2)), np.array([[4, 0], [1, 1]])
    found = jax.jit(MODEL.apply, static_argnums=0)(
        GAME, network.params, {"planes": planes, "later": later}
    )
    logits, values = found.outputs["unrolled"]
    for step, moves in enumerate(later.T):
        found = after(network.params, found.outputs["hidden"], moves)
        np.testing.assert_allclose(logits[step], found.logits, atol=1e-3)
        np.testing.assert_allclose(values[step, :, 0], found.value, atol=1e-3)
        hidden = np.reshape(found.outputs["hidden"], (2, -1))
        np.testing.assert_allclose([hidden.min(axis=1), hidden.max(axis=1) - 1], 0, atol=1e-4)


def test_targets_follow_the_game_stay_after_its_end_and_wait_for_what_is_not_played_yet():
    """The second move wins a game, and the next game has had two moves."""
    discounts, numbers = jnp.array([-1.0, 0, -1, -1]), jnp.arange(4)
    value = {"reward": jnp.array([0.0, 1, 0, 0]), "estimate": numbers / 10}
    records = {"move": numbers + 10, "random": numbers + 20, "policy": numbers, "value": value}
    found = jax.jit(UnrolledHead(steps=3).returns)(records, discounts)
    assert found["moves"][:2].tolist() == [[10, 11, 22], [11, 22, 23]]
    assert found["values"][:2].tolist() == [[1, -1, 1], [-1, 1, -1]]
    assert found["has_value"].tolist() == [[1, 1, 1], [1, 1, 1], [0, 0, 0], [0, 0, 0]]
    assert found["has_policy"].tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert found["policies"][:3:2, 0].tolist() == [1, 3]

    eager = UnrolledHead(steps=3, value=az.ValueHead(bootstrap=1, td_lambda=0))
    found = jax.jit(eager.returns)(records, discounts)
    assert found["has_value"][2].tolist() == [1, 0, 0]
    assert found["values"][2, 0] == pytest.approx(0.3)


def test_a_turned_move_is_where_the_turned_policy_has_it():
    target = {"moves": jnp.array([1, 5]), "policies": jax.nn.one_hot(jnp.array([1, 5]), 9)}
    turned = jax.vmap(UnrolledHead().turn, (None, 0))(target, GAME.symmetry_table)
    np.testing.assert_array_equal(turned["moves"], turned["policies"].argmax(axis=-1))
    assert set(turned["moves"][:, 0].tolist()) == {1, 3, 5, 7}


@pytest.mark.parametrize("key", ["solver", "graph", "value_bias", "reuse_tree", "score_utility"])
def test_what_needs_the_real_game_is_refused_by_name(key, network):
    with pytest.raises(az.UserError, match=f"{key}.* needs the real game"):
        az.make_player(f"puct:{key}=true", network)
    assert az.make_player(f"puct:{key}=true,dynamics=game", network).plays_the_game
    if key != "score_utility":
        with pytest.raises(az.UserError, match=f"search.{key} needs the real game"):
            run_of({"recipe": "muzero", f"search.{key}": True})


def test_rollouts_are_refused(network):
    with pytest.raises(az.UserError, match="has no rollout policy"):
        az.make_player("darkforest", network)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("game", "rule"), [("go_5x5", "puct"), ("animal_shogi", "gumbel"), ("chess", "gumbel")]
)
def test_a_run_resumes_exports_and_plays(game, rule, tmp_path):
    settings = SMALLEST | {"recipe": "muzero", "game": game, "search.rule": rule}
    settings |= {"replay.capacity": 64, "replay.reanalysis": 0.5, "optimizer.final_rate": 1}
    az.train(tmp_path / "whole", settings | {"iterations": 2})
    az.train(tmp_path / "run", settings)
    az.train(tmp_path / "run", {"iterations": 2})
    whole, resumed = (newest_header(tmp_path / name)["checksums"] for name in ("whole", "run"))
    assert whole == resumed
    az.save_network(az.load_network(tmp_path / "run"), file := tmp_path / "net.safetensors")
    assert len(az.match([f"{rule}:net={file},simulations=4", "random"], {"pairs": 1}).games) == 2

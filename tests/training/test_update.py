import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from alphazero_jax import Evaluation, make_game, runtime
from alphazero_jax.networks.network import param_shapes
from alphazero_jax.networks.signature import Inputs
from alphazero_jax.recipes.configs import make_config
from alphazero_jax.records.examples import Example, Targets
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.training.losses import head_losses
from alphazero_jax.training.update import Learner
from tests.helpers import assert_trees_close


def problem(recipe, **settings):
    """Returns a learner, arbitrary weights and a batch whose halves differ in their weights."""
    config = make_config({"recipe": recipe, "network.blocks": 2, "network.channels": 4} | settings)
    game, random = make_game("go_5x5"), np.random.default_rng(0)
    shapes = param_shapes(config.network, game)
    params = jax.tree.map(lambda x: random.normal(0, 0.2, x.shape).astype(np.float32), shapes)
    planes = random.random((8, 5, 5, 32 if recipe == "fast" else 17)) < 0.3
    known = np.float32([1, 1, 1, 1, 0, 0, 1, 0])
    komi_and_chains = random.normal(size=(8, 1)), random.integers(0, 25, (8, 5, 5))
    batch = Example(
        Inputs(planes, *(komi_and_chains if recipe == "fast" else [None])),
        Targets(
            policy=random.dirichlet(np.ones(26), 8),
            value=random.uniform(-1, 1, 8),
            ownership=random.choice([-1.0, 1.0], (8, 25)),
            score=random.normal(0, 5, 8),
        ),
        Targets(np.ones(8), known, known, known),
    )
    return Learner(game, config.network, config.loss, config.optimizer), params, batch


def on_devices(function, count):
    mesh = runtime.make_mesh(count)
    assert mesh.size == count
    return jax.jit(runtime.on_each_device(function, mesh, (REPLICATED, SHARDED), REPLICATED))


@pytest.mark.parametrize("recipe", ["fast", "gumbel"])
@pytest.mark.usefixtures("two_devices")
def test_gradients_and_batch_statistics_are_equal_on_one_and_two_devices(recipe):
    learner, params, batch = problem(recipe)
    one, two = (on_devices(learner.gradients, count)(params, batch)[:2] for count in (1, 2))
    assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(one[0])) > 0.05
    assert bool(one[1]) == (recipe == "gumbel")
    assert_trees_close(two, one, atol=1e-5, rtol=1e-3)


def test_the_rate_falls_with_progress_and_the_average_trails():
    settings = {"name": "adamw", "learning_rate": 0.01, "final_rate": 0.2, "averaging": 0.75}
    settings = {f"optimizer.{k}": v for k, v in (settings | {"weight_decay": 0}).items()}
    learner, params, batch = problem("fast", **settings)

    def largest_move(new):
        return max(jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), new, params)))

    for progress, rate in ((0.0, 0.01), (1.0, 0.002)):
        step = functools.partial(learner.step, progress=progress)
        weights, _ = on_devices(step, jax.device_count())(learner.start(params), batch)
        # Adam's first step moves a weight by exactly the rate.
        assert largest_move(weights.trained) == pytest.approx(rate, rel=1e-3)
        assert largest_move(weights.playing) == pytest.approx(rate / 4, rel=1e-3)


def test_sgd_has_momentum_and_the_l2_term_of_the_papers():
    settings = {"optimizer.learning_rate": 0.1, "optimizer.drops": "1/2"}
    learner, params, batch = problem("alphago_zero", **settings)
    plain = dataclasses.replace(learner, loss=learner.loss.updated({"l2": 0}))

    def two_steps(params, batch):
        first, _ = learner.step(learner.start(params), batch, 0.0)
        second, _ = learner.step(first, batch, 0.5)
        states = params, first.trained, second.trained
        return [state["params"] for state in states], [plain.gradients(s, batch)[0] for s in states]

    (w0, w1, w2), (g0, g1, _) = on_devices(two_steps, jax.device_count())(params, batch)
    v1 = jax.tree.map(lambda g, w: g + 2e-4 * w, g0, w0)
    v2 = jax.tree.map(lambda v, g, w: 0.9 * v + g + 2e-4 * w, v1, g1, w1)
    assert_trees_close(w1, jax.tree.map(lambda w, v: w - 0.1 * v, w0, v1), atol=2e-7)
    assert_trees_close(w2, jax.tree.map(lambda w, v: w - 0.01 * v, w1, v2), atol=2e-7)


def test_losses_by_hand():
    logits, owners = jnp.log(jnp.array([[1.0, 3.0]])), jnp.array([[0.5, -1, 1, 1]])
    evaluation = Evaluation(logits, jnp.array([0.5]), owners, jnp.array([1.5]))
    targets = Targets(jnp.array([[0.0, 1.0]]), jnp.array([-1.0]), jnp.ones((1, 4)), jnp.ones(1))
    losses = {head: float(loss[0]) for head, loss in head_losses(evaluation, targets).items()}
    expected = {"policy": -np.log(0.75), "value": 2.25, "ownership": 4.25 / 4, "score": 0.125}
    assert losses == pytest.approx(expected)

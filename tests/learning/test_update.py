import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import alphazero_jax as az
from alphazero_jax import runtime
from alphazero_jax.learning.optimizers import Scheduled
from alphazero_jax.runtime import REPLICATED, SHARDED
from tests.helpers import assert_trees_close

KEY = jax.random.key(0)


def problem(recipe, **settings):
    """Returns a learner, arbitrary weights and a batch whose halves differ in their weights."""
    sizes = {"game": "go_5x5", "network.blocks": 2, "network.channels": 4}
    learner = az.make_system({"recipe": recipe} | sizes | settings).learner
    random, shapes = np.random.default_rng(0), learner.model.param_shapes(learner.game)
    params = jax.tree.map(lambda x: random.normal(0, 0.2, x.shape).astype(np.float32), shapes)
    planes = random.random((8, 5, 5, 32 if recipe == "fast" else 17)) < 0.3
    known = np.float32([1, 1, 1, 1, 0, 0, 1, 0])
    more = {"scalars": random.normal(size=(8, 1)), "chains": random.integers(0, 25, (8, 5, 5))}
    targets = {
        "policy": random.dirichlet(np.ones(26), 8),
        "value": random.uniform(-1, 1, 8),
        "ownership": random.choice([-1.0, 1.0], (8, 25)),
        "score": random.normal(0, 5, 8),
    }
    weights = dict.fromkeys(targets, known) | {"policy": np.ones(8)}
    inputs = {"planes": planes} | (more if recipe == "fast" else {})
    return learner, params, az.Examples(inputs, targets, weights)


def step(learner, weights, batch, progress):
    return learner.apply(weights, learner.gradients(weights.trained, KEY, batch), progress)[0]


def mean_gradients(learner, params, batch):
    return jax.lax.pmean(learner.gradients(params, KEY, batch)[:2], runtime.AXIS)


def on_devices(function, count):
    mesh = runtime.make_mesh(count)
    assert mesh.size == count
    return jax.jit(runtime.on_each_device(function, mesh, (REPLICATED, SHARDED), REPLICATED))


@pytest.mark.parametrize("recipe", ["fast", "gumbel"])
@pytest.mark.usefixtures("two_devices")
def test_gradients_and_batch_statistics_are_equal_on_one_and_two_devices(recipe):
    learner, params, batch = problem(recipe)
    gradients = functools.partial(mean_gradients, learner)
    one, two = (on_devices(gradients, count)(params, batch) for count in (1, 2))
    assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(one[0])) > 0.05
    assert bool(one[1]) == (recipe == "gumbel")
    assert_trees_close(two, one, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("bfloat16", 0.05)])
def test_a_gradient_in_groups_or_in_16_bits_is_the_plain_one(dtype, error, monkeypatch):
    learner, params, batch = problem("fast", **{"network.far": 2, "selfplay.precision": "float32"})
    plain, _, sums = jax.jit(lambda: learner.gradients(params, KEY, batch))()
    monkeypatch.setattr(type(learner.model), "cached_batch", lambda *_: 3)
    other = dataclasses.replace(learner, model=learner.model.for_learning(dtype))
    found, _, found_sums = jax.jit(lambda: other.gradients(params, KEY, batch))()
    errors = jax.tree.map(lambda a, b: np.linalg.norm(a - b) / np.linalg.norm(b), found, plain)
    assert error / 1000 < max(jax.tree.leaves(errors)) < error
    assert_trees_close(found_sums, sums, rtol=error)


def test_the_rate_falls_with_progress_and_the_average_trails():
    settings = {"name": "adamw", "learning_rate": 0.01, "final_rate": 0.2, "averaging": 0.75}
    settings = {f"optimizer.{k}": v for k, v in (settings | {"weight_decay": 0}).items()}
    learner, params, batch = problem("fast", **settings)

    def largest_move(new):
        return max(jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), new, params)))

    for progress, rate in ((0.0, 0.01), (1.0, 0.002)):
        one_step = functools.partial(step, learner, progress=progress)
        weights = on_devices(one_step, jax.device_count())(learner.optimizer.init(params), batch)
        # Adam's first step moves a weight by exactly the rate.
        assert largest_move(weights.trained) == pytest.approx(rate, rel=1e-3)
        assert largest_move(weights.playing) == pytest.approx(rate / 4, rel=1e-3)


def test_sgd_has_momentum_and_the_l2_term_of_the_papers():
    settings = {"optimizer.learning_rate": 0.1, "optimizer.drops": "1/2"}
    learner, params, batch = problem("alphago_zero", **settings)

    def two_steps(params, batch):
        first = step(learner, learner.optimizer.init(params), batch, 0.0)
        second = step(learner, first, batch, 0.5)
        states = params, first.trained, second.trained
        return [s["params"] for s in states], [mean_gradients(learner, s, batch)[0] for s in states]

    (w0, w1, w2), (g0, g1, _) = on_devices(two_steps, jax.device_count())(params, batch)
    v1 = jax.tree.map(lambda g, w: g + 2e-4 * w, g0, w0)
    v2 = jax.tree.map(lambda v, g, w: 0.9 * v + g + 2e-4 * w, v1, g1, w1)
    assert_trees_close(w1, jax.tree.map(lambda w, v: w - 0.1 * v, w0, v1), atol=2e-7)
    assert_trees_close(w2, jax.tree.map(lambda w, v: w - 0.01 * v, w1, v2), atol=2e-7)


def test_losses_by_hand():
    game, owners = az.make_game("go_5x5"), jnp.array([[0.5, -1, 1, 1]])
    cases = {
        az.PolicyHead(): (jnp.log(jnp.array([[1.0, 3.0]])), jnp.array([[0.0, 1.0]])),
        az.ValueHead(): (jnp.array([0.5]), jnp.array([-1.0])),
        az.OwnershipHead(): (owners, jnp.ones((1, 4))),
        az.ScoreHead(): (jnp.array([1 + 25 / 8]), jnp.ones(1)),  # Half of a quarter of the board.
    }
    losses = {head.name: float(head.loss(game, *pair)[0]) for head, pair in cases.items()}
    expected = {"policy": -np.log(0.75), "value": 2.25, "ownership": 4.25 / 4, "score": 0.125}
    assert losses == pytest.approx(expected)


def test_muon_on_stacks_takes_the_steps_of_optaxs_own():
    random = np.random.default_rng(0)
    shapes = {"matrix": (6, 4), "bias": (4,), "table": (6, 4), "kernel": (3, 3, 2, 4)}

    def drawn():
        layer = lambda: {n: np.float32(random.normal(size=s)) for n, s in shapes.items()}  # noqa: E731
        return {"one": layer(), "two": layer()}

    axes = {"matrix": ((0,), 1), "kernel": ((0, 1, 2), 3)}
    numbers = {name: optax.contrib.MuonDimensionNumbers(*each) for name, each in axes.items()}
    stock = optax.contrib.muon(
        0.1,
        beta=0.9,
        weight_decay=0.02,
        adam_weight_decay=0.02,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(
            lambda path, _: numbers.get(path[-1].key), params
        ),
    )
    ours, params = Scheduled(name="muon", learning_rate=0.1, weight_decay=0.02), drawn()
    state, stock_state = ours.init(params), stock.init(params)
    for gradients in (drawn(), drawn()):
        updates, after = jax.jit(ours.update)(gradients, state, params, progress=0.0)
        expected, stock_state = jax.jit(stock.update)(gradients, stock_state, params)
        assert jax.tree.structure(after) == jax.tree.structure(state)
        assert_trees_close(updates, expected, atol=1e-5)
        state = after

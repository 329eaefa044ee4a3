"""A user's trunk, NNX module, optimiser, adjudicator and head, in the place of ours."""

import runpy

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import alphazero_jax as az
from alphazero_jax.games.layout import from_squares
from tests.helpers import SMALLEST, assert_trees_close, code_of, run_of

PARTS = """
import dataclasses
import flax.linen as nn
import jax.numpy as jnp
import optax
from flax import nnx
import alphazero_jax as az

class Trunk(nn.Module):
    width: int = 4
    train: bool = False

    @nn.compact
    def __call__(self, planes):
        return nn.BatchNorm(not self.train)(nn.Conv(self.width, (3, 3))(planes))

class Net(nnx.Module):
    def __init__(self, num_actions: int, input_shape, rngs, width: int = 4):
        rows, columns, planes = input_shape
        self.stem = nnx.Conv(planes, width, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(width, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.out = nnx.Linear(rows * columns * width, num_actions + 1, rngs=rngs)

    def __call__(self, planes):
        hidden = self.dropout(nnx.relu(self.norm(self.stem(planes))))
        out = self.out(hidden.reshape(len(planes), -1))
        return out[:, 1:], jnp.tanh(out[:, 0])

def signs(learning_rate, size: float = 1.0):
    return optax.chain(optax.scale_by_sign(), optax.scale(-learning_rate * size))

def rateless(): return optax.sgd(1.0)

@dataclasses.dataclass(frozen=True)
class Early(az.Adjudicator):
    after: int = 4

    def judge(self, game, key, transitions, memory):
        return transitions.ended_by(transitions.state._step_count >= self.after, 0.0), memory

@dataclasses.dataclass(frozen=True)
class AlwaysOne(az.ValueHead):
    def loss(self, game, prediction, target):
        return 1 + 0 * prediction
"""
OWN_NETWORK = {name: value for name, value in SMALLEST.items() if "network." not in name}


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts.py").write_text(PARTS)
    return runpy.run_path("parts.py")


def test_a_trunk_gets_all_of_fast_in_go(parts):
    flags = {"network.architecture": "parts.py:Trunk", "network.is_trunk": True, "game": "go_5x5"}
    assert run_of(flags).settings["search.objective"] == "score"
    az.train(
        "run", OWN_NETWORK | flags | {"network.width": 6, "iterations": 2, "selfplay.moves": 32}
    )
    assert az.read_metrics("run")[-1]["ownership_loss"] > 0
    network = az.load_network("run", "parts.py:Trunk")
    assert network.params["batch_stats"]["trunk"]["BatchNorm_0"]["mean"].shape == (6,)
    assert network.params["batch_stats"]["trunk"]["BatchNorm_0"]["mean"].any()
    found = az.search_position(az.Search(network=network, simulations=2), "", {"game": "go_7x7"})
    assert found.policy.shape == (50,)


def test_a_games_move_squares_put_the_policy_on_its_board(parts):
    names = {}
    exec(*code_of("games.md", "python")[:1], names)

    class OnSquares(names["Nim"]):
        move_squares = (0, 0, -1)

    game, model = az.make_game(OnSquares()), az.TrunkModel(parts["Trunk"]())
    assert "kinds" in model.param_shapes(game)["params"]["output"]
    assert len(set(game.layout.kinds.tolist())) == 3
    OnSquares.move_squares = (0, 99, 1)
    with pytest.raises(az.UserError, match="move_squares must give each of 3 moves"):
        az.make_game(OnSquares())


def test_moves_are_of_one_kind_if_they_go_the_same_way():
    kinds = from_squares(np.array([[0, 1], [4, 5], [1, 0], [2, 3], [0, 1]]), width=3).kinds.tolist()
    assert kinds[0] == kinds[1]
    assert len({*kinds}) == 4  # Backwards, over the edge, and a second move on the same squares.


def test_an_nnx_module_computes_and_learns_as_nnx_has_it(parts):
    game = az.make_game("tic_tac_toe")
    module = parts["Net"](9, (3, 3, 2), nnx.Rngs(3))
    module.dropout.rate = 0.0
    model = az.Model(module)
    params = model.init(game, jax.random.key(0))
    planes = np.random.default_rng(0).random((6, 3, 3, 2), np.float32)

    def ours(weights):
        found, statistics = model.apply_in_training(
            game, params | {"params": weights}, {"planes": planes}, jax.random.key(0)
        )
        return (found.logits**2).sum(), statistics

    gradients, statistics = jax.jit(jax.grad(ours, has_aux=True))(params["params"])
    expected = nnx.grad(lambda module: (module(planes)[0] ** 2).sum())(module)
    assert_trees_close(gradients["stem.kernel"], expected["stem"]["kernel"][...], atol=1e-3)
    assert_trees_close(statistics["batch_stats"]["norm.mean"], module.norm.mean[...], atol=1e-6)
    module.eval()
    found = model.apply(game, params | statistics, {"planes": planes})
    assert_trees_close(found.logits, module(planes)[0], atol=1e-5)


def test_an_nnx_class_trains_from_flags_beside_a_users_optimiser_adjudicator_and_head(parts):
    flags = OWN_NETWORK | {"game": "tic_tac_toe", "network.architecture": "parts.py:Net"}
    assert "Muon trains stem.kernel; AdamW trains out.kernel" in " ".join(run_of(flags).notices)
    flags |= {"network.width": 5, "optimizer.name": "parts.py:signs", "optimizer.size": 2}
    flags |= {"selfplay.adjudicator": "parts.py:Early", "adjudicator.after": 1}
    flags |= {"heads": "parts.py:AlwaysOne", "optimizer.averaging": 0, "optimizer.steps": 1}
    az.train("run", flags)
    (line,) = az.read_metrics("run")
    assert (line["game_length"], line["value_loss"]) == (1, pytest.approx(1))
    first, last = (
        az.load_network(each, "parts.py:Net").params["params"]["stem.kernel"]
        for each in ("run/snapshots/000000.safetensors", "run")
    )
    assert first.shape == (3, 3, 2, 5)
    assert np.abs(last - first).max() == pytest.approx(2 * 0.007, rel=1e-3)

    with open("parts.py", "a") as file:
        file.write("\nsigns = lambda learning_rate, size=1.0: optax.sgd(learning_rate)\n")
    with pytest.raises(az.UserError, match="your optimizer no longer behaves as it did"):
        az.train("run", flags | {"iterations": 2})


def test_a_rule_of_optaxs_has_its_own_flags_and_our_schedule(parts):
    flags = {"optimizer.name": "optax:lion", "optimizer.b1": 0.5, "optimizer.learning_rate": 0.1}
    rule = az.make_system(flags).optimizer.transformation
    weights, gradients = {"w": np.float32([1, 2])}, {"w": np.float32([3, -4])}
    ours, _ = rule.update(gradients, rule.init(weights), weights, progress=0.0)
    lion = optax.lion(0.1, b1=0.5)
    assert_trees_close(ours, lion.update(gradients, lion.init(weights), weights)[0], rtol=1e-6)
    with pytest.raises(az.UserError, match="must take learning_rate"):
        run_of({"optimizer.name": "parts.py:rateless"})

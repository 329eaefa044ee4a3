"""A whole AlphaZero with its own loop. It learns tic-tac-toe from random weights.

usage: python experiments/minimal.py

The library gives it the game and the search. Self-play, the targets and the update are all here.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pgx
from jax import Array

import alphazero_jax as az

ITERATIONS = 60
GAMES = 256
SIMULATIONS = 32
STEPS = 64
BATCH = 256


class Net(nn.Module):
    @nn.compact
    def __call__(self, planes: Array) -> tuple[Array, Array]:
        hidden = planes.reshape(len(planes), -1)
        for _ in range(3):
            hidden = nn.relu(nn.Dense(128)(hidden))
        return nn.Dense(9)(hidden), jnp.tanh(nn.Dense(1)(hidden))


def train(seed: int = 0, iterations: int = ITERATIONS) -> az.Network:
    game = az.make_game("tic_tac_toe")
    model = az.Model(Net())
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, iterations * STEPS))
    rule = az.Puct(dirichlet_fraction=0.25, dirichlet_alpha=1.0)

    @jax.jit
    def play(network: az.Network, key: Array) -> dict[str, Array]:
        """Returns `[T * G]` positions of whole games, each with its policy and its result."""
        search = az.Search(rule, SIMULATIONS, temperature=2.0, game=game, network=network)

        def move(states: pgx.State, key: Array) -> tuple[pgx.State, Any]:
            decision = search.decide(key, states)
            after = game.step(states, decision.move)
            seen = {"planes": states.observation, "policy": decision.policy}
            return after, (seen | {"is_live": ~states.terminated}, game.outcome(states, after))

        keys = jax.random.split(key, game.max_moves)
        _, (positions, (rewards, discounts)) = jax.lax.scan(move, game.start(key, GAMES), keys)
        positions["result"] = az.lambda_return(rewards, discounts)
        return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), positions)

    def loss(params: Any, batch: dict[str, Array]) -> Array:
        found = model.apply(game, params, {"planes": batch["planes"]})
        policy = optax.softmax_cross_entropy(found.logits, batch["policy"])
        return (policy + optax.squared_error(found.value, batch["result"])).mean()

    @jax.jit
    def update(params: Any, state: Any, positions: dict[str, Array], key: Array) -> Any:
        def step(carry: Any, rows: Array) -> tuple[Any, Array]:
            params, state = carry
            batch = jax.tree.map(lambda field: field[rows], positions)
            value, gradients = jax.value_and_grad(loss)(params, batch)
            updates, state = optimizer.update(gradients, state)
            return (optax.apply_updates(params, updates), state), value

        is_live = positions["is_live"]
        rows = jax.random.choice(key, len(is_live), (STEPS, BATCH), p=is_live / is_live.sum())
        (params, state), losses = jax.lax.scan(step, (params, state), rows)
        return params, state, losses.mean()

    key = jax.random.key(seed)
    params = model.init(game, key)
    state = optimizer.init(params)
    for iteration in range(1, iterations + 1):
        key, play_key, update_key = jax.random.split(key, 3)
        positions = play(az.Network(model, game.name, params), play_key)
        params, state, mean = update(params, state, positions, update_key)
        if iteration % 10 == 0:
            print(f"iteration {iteration}: loss {mean:.3f}")
    return az.Network(model, game.name, params)


if __name__ == "__main__":
    az.start_runtime()
    policy = az.PolicyPlayer(network=train(), name="the policy alone")
    print(az.match([policy, "random", "uct:simulations=1000"], {"opening_moves": 0}).as_text())

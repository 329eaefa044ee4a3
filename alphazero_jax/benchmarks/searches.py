"""Playouts beside pgx's, the tree loop beside mctx's, and one search beside its network."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.benchmarks.selfplay import network_trials
from alphazero_jax.benchmarks.timing import BenchRow, Trial, batch_sizes, best_rates, paired_sizes
from alphazero_jax.config.settings import replaced
from alphazero_jax.games.catalogue import make_game
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.models.files import bundled_name
from alphazero_jax.models.model import Evaluation, Params
from alphazero_jax.networks import load_network
from alphazero_jax.recipes.training import make_method
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.search.evaluators import PlayoutEvaluator, mask_logits
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.search.rules.gumbel import Gumbel
from alphazero_jax.search.rules.puct import Puct
from alphazero_jax.search.search import Search

_MCTX_DEFAULTS = Gumbel(considered=16, gumbel_scale=1, value_scale=0.1, rescale_values=True)


def playout_row(size: int) -> BenchRow:
    def trials(board: str, batches: list[int]) -> list[Trial]:
        game = make_game(f"go_{size}x{size}", board=board)

        def play_out(key: Array, states: pgx.State) -> Array:
            return PlayoutEvaluator(game)(None, key, states).value

        return [_batch_trial(play_out, game, batch, work=batch) for batch in batches]

    batches, stock_batches = paired_sizes((32, 96), (4, 16, 64) if size < 13 else (1, 4))
    value, baseline = best_rates(trials("bitset", batches), trials("pgx", stock_batches))
    return BenchRow(f"playout_{size}", "playouts/s", value, "the same on pgx", baseline)


def rollout_row() -> BenchRow:
    """Measures the rollout policy against AlphaGo's policy network.

    Untrained weights take the same work per move as any others.
    """
    paper: Any = make_method({"recipe": "alphago", "scale": "paper"}).model
    model = replaced(paper, entries=("rollout", "supervised"))
    game = GoGame(size=19)
    key = jax.random.key(0)
    tables, policy = model.init(game, key)["params"].values()
    tables = jax.tree.map(lambda table: jax.random.normal(key, table.shape), tables)

    def stones_played(key: Array, states: pgx.State) -> Array:
        return roll_out(tables, key, game.bitset.board(states), game.max_moves)[1]

    inputs = jax.device_get(jax.jit(model.encode, static_argnums=0)(game, _openings(game, 8)))
    value, baseline = best_rates(
        [_batch_trial(stones_played, game, batch, work=None) for batch in batch_sizes(8, 32)],
        network_trials(model, game, {"params": {"supervised": policy}}, inputs, per_core=(1, 4)),
    )
    return BenchRow("rollout_19", "moves/s", value, "AlphaGo's policy network", baseline)


def tree_row(simulations: int) -> BenchRow:
    batches, stock_batches = paired_sizes((32, 64, 128), (1, 2, 4))
    value, baseline = best_rates(
        _tree_trials(_our_search, simulations, batches),
        _tree_trials(_stock_search, simulations, stock_batches),
    )
    return BenchRow(f"tree_{simulations}", "simulations/s", value, "stock mctx", baseline)


def chess_tree_row() -> BenchRow:
    batches, stock_batches = paired_sizes((32, 64), (1, 2, 4))
    value, baseline = best_rates(
        _tree_trials(_our_search, 200, batches, "chess"),
        _tree_trials(_stock_search, 200, stock_batches, "chess"),
    )
    return BenchRow("tree_chess", "simulations/s", value, "stock mctx", baseline)


def tree_growth_row() -> BenchRow:
    large = _tree_trials(_our_search, 8000, batch_sizes(32))
    value, baseline = best_rates(large, _tree_trials(_our_search, 800, batch_sizes(64)))
    return BenchRow("tree_8000", "simulations/s", value, "our loop at 800", baseline)


@functools.partial(jax.jit, static_argnums=0)
def nodes_made(mesh: Mesh, search: Search, states: pgx.State) -> Array:
    """Returns the number of nodes that a search makes.

    A node is made once, however many simulations of a batch reach it.
    """
    tree: mctx.Tree = search.on_mesh(Search.decide, mesh, jax.random.key(0), states).tree
    return jnp.asarray(tree.extra_data.size[0])


def engine_row(size: int) -> BenchRow:
    network = load_network(str(bundled_name(f"go_{size}x{size}")))
    game = make_game(f"go_{size}x{size}", ko="superko")
    mesh = runtime.make_mesh()
    position = _openings(game, 1)
    network = jax.device_put(network, runtime.shardings(mesh, REPLICATED))

    def trial(leaves: int) -> Trial:
        search = Search(Puct(), 2048, leaves=leaves, game=game, network=network)
        return functools.partial(nodes_made, mesh, search, position)

    inputs = jax.device_get(network.config.encode(game, _openings(game, 64)))
    per_core = (8, 16, 32, 64, 128) if size <= 9 else (2, 4, 8, 16, 32)
    value, baseline = best_rates(
        map(trial, (64, 256, 1024) if runtime.has_accelerator() else (16, 32, 64)),
        network_trials(network.config, game, jax.device_get(network.params), inputs, per_core),
    )
    return BenchRow(f"engine_{size}", "leaves/s", value, "the network alone", baseline)


def _near_free(params: Params, key: Array, states: pgx.State) -> Evaluation:
    """Priors and values that vary with the position, at almost no cost."""
    legal = states.legal_action_mask
    weights = np.arange(1, legal.shape[-1] + 1, dtype=np.float32)
    phase = (legal * weights).sum(axis=-1) * 0.618 % 1
    return Evaluation(logits=4 * ((phase[:, None] + 7) * weights % 1), value=phase - 0.5)


def _our_search(game: Game, simulations: int, key: Array, states: pgx.State) -> Array:
    search = Search(_MCTX_DEFAULTS, simulations, game=game, evaluator=_near_free)
    return search.decide(key, states).policy


def _stock_search(game: Game, simulations: int, key: Array, states: pgx.State) -> Array:
    def recurrent(_: None, key: Array, moves: Array, parents: pgx.State) -> tuple[Any, pgx.State]:
        children = game.step(parents, moves)
        reward, discount = game.outcome(parents, children)
        evaluation = _near_free(None, key, children)
        logits = mask_logits(evaluation.logits, children.legal_action_mask)
        value = jnp.where(discount == 0, 0.0, evaluation.value)
        output = mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        )
        return output, children

    first = _near_free(None, key, states)
    root = mctx.RootFnOutput(prior_logits=first.logits, value=first.value, embedding=states)
    illegal = ~states.legal_action_mask
    found = mctx.gumbel_muzero_policy(None, key, root, recurrent, simulations, illegal)
    return found.action_weights


def _tree_trials(
    search: Callable[..., Array], simulations: int, batches: list[int], name: str = "go_9x9"
) -> list[Trial]:
    game = make_game(name)
    run = functools.partial(search, game, simulations)
    return [_batch_trial(run, game, batch, work=batch * simulations) for batch in batches]


def _batch_trial(
    function: Callable[[Array, pgx.State], Array], game: Game, batch: int, *, work: int | None
) -> Trial:
    """Runs `function` on empty boards, with new random numbers each time.

    Without `work`, it counts its own, for each game.
    """
    mesh = runtime.make_mesh()
    seeds = np.random.default_rng(0)

    def on_device(seed: Array, states: pgx.State) -> Array:
        return function(runtime.device_key(jax.random.key(seed)), states)

    program = jax.jit(runtime.on_each_device(on_device, mesh, (REPLICATED, SHARDED), SHARDED))
    start = jax.jit(game.start, static_argnums=1, out_shardings=runtime.shardings(mesh, SHARDED))
    states = start(jax.random.key(0), batch)

    def trial() -> float:
        results = program(seeds.integers(2**31, dtype=np.int32), states).block_until_ready()
        return work or float(np.sum(jax.device_get(results)))

    return trial


@functools.partial(jax.jit, static_argnums=(0, 1))
def _openings(game: Game, count: int) -> pgx.State:
    return game.step(game.start(jax.random.key(0), count), (40 + jnp.arange(count)) % 81)

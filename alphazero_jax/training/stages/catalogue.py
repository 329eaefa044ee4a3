"""From a run's settings to its stages, and what they cost."""

import functools
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import make_game
from alphazero_jax.networks.network import input_shapes, param_shapes, predict
from alphazero_jax.networks.parts import Parts, join_parts, split_parts
from alphazero_jax.training.costs import FLOPS_OF_A_STEP, Estimate, count_flops
from alphazero_jax.training.placement import choose_mesh
from alphazero_jax.training.stages.policies import DefaultPolicy, Rollout, Supervised
from alphazero_jax.training.stages.prediction import FineTuning, Prediction
from alphazero_jax.training.stages.reinforce import Reinforce
from alphazero_jax.training.stages.stage import Stage
from alphazero_jax.training.stages.value import Value
from alphazero_jax.training.stages.value_games import ValueGames

_KINDS: dict[str, tuple[Any, ...]] = {
    "alphago": (Rollout, Supervised, Reinforce, ValueGames, Value),
    "darkforest": (DefaultPolicy, Prediction, FineTuning),
}


def make_stages(config: TrainConfig, *, is_new: bool, must_fit: bool = True) -> dict[str, Stage]:
    """Returns the recipe's stages by name, or refuses the run before anything compiles."""
    network = config.network
    if jax.process_count() > 1:
        raise UserError("a run on records trains on one host; leave out the flags for several")
    if config.board != "bitset":
        raise UserError("a run on records needs board=bitset; leave the flag out")
    if config.family == "alphago" and network.planes != "alphago":
        raise UserError("alphago needs its own planes; leave network.planes out")
    if config.family in _KINDS and network.komi_input:
        raise UserError(f"{config.recipe} cannot read the komi; leave network.komi_input out")
    game, mesh = make_game(config.game, ko=config.ko), choose_mesh(config, is_new=is_new)
    stages = {}
    for kind in _KINDS.get(config.family, (Prediction,)):
        if kind.name in config.shares:
            # Without its totals, so that another total compiles nothing.
            own = getattr(config, kind.name).updated({"minutes": None, "iterations": None})
            loss = (config.loss,) if issubclass(kind, Prediction) else ()
            stages[kind.name] = kind(game, config.komi, network, mesh, own, *loss)
    for name in config.wanted_stages if must_fit else ():
        runtime.require_memory(mesh, {f"{name}.games or the network's size": _memory(stages[name])})
    return stages


def state_shapes(stage: Stage) -> Any:
    return jax.eval_shape(stage.start, _part_shapes(stage), jax.random.key(0))


def estimate_stages(stages: dict[str, Stage]) -> Estimate:
    """Counts one iteration of each, with games of the greatest length, in policy networks."""
    main = stages["supervised"]
    network, game, parts = main.network, main.game, _part_shapes(main)
    policy = jax.make_jaxpr(functools.partial(predict, network, game))
    alone = join_parts(network, {"supervised": parts["supervised"]})
    flops = count_flops(policy(alone, input_shapes(network, game)).jaxpr)
    for stage in stages.values():
        stage.trace(state_shapes(stage), parts)
    costs = [stage.cost() for name, stage in stages.items() if name != "rollout"]
    learned = {k: v for k, v in join_parts(network, parts).items() if k != "batch_stats"}
    return Estimate(
        parameters=sum(leaf.size for leaf in jax.tree.leaves(learned)),
        devices=main.mesh.size,
        bytes_per_device=max(map(_memory, stages.values())),
        bytes_available=runtime.device_memory(main.mesh),
        flops_per_position=flops,
        selfplay_flops=sum(cost.played for cost in costs) * flops,
        update_flops=sum(cost.learned for cost in costs) * FLOPS_OF_A_STEP * flops,
    )


def _part_shapes(stage: Stage) -> Parts:
    return split_parts(stage.network, param_shapes(stage.network, stage.game))


def _memory(stage: Stage) -> int:
    return stage.cost().memory // stage.mesh.size + 3 * runtime.tree_bytes(state_shapes(stage))

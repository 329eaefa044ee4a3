"""From a run's settings to its stages, and what they cost."""

import functools
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.config.stages import stages_of
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import make_game
from alphazero_jax.networks.alphago import part_shapes, policy_logits
from alphazero_jax.networks.network import input_shapes
from alphazero_jax.training.costs import FLOPS_OF_A_STEP, Estimate, count_flops
from alphazero_jax.training.placement import choose_mesh
from alphazero_jax.training.stages.policies import Rollout, Supervised
from alphazero_jax.training.stages.reinforce import Reinforce
from alphazero_jax.training.stages.stage import Stage
from alphazero_jax.training.stages.value import Value
from alphazero_jax.training.stages.value_games import ValueGames

_KINDS: tuple[Any, ...] = Rollout, Supervised, Reinforce, ValueGames, Value


def make_stages(config: TrainConfig, *, is_new: bool, must_fit: bool = True) -> dict[str, Stage]:
    """Returns all five by name, or refuses the run before anything compiles."""
    if jax.process_count() > 1:
        raise UserError("alphago trains on one host; leave out the flags for several")
    if (config.board, config.network.planes) != ("bitset", "alphago") or config.network.komi_input:
        raise UserError("alphago needs board=bitset, its own planes and no komi_input; leave them")
    game, mesh = make_game(config.game, ko=config.ko), choose_mesh(config, is_new=is_new)
    untimed = {"minutes": None, "iterations": None}  # So that another total compiles nothing.
    stages = {
        kind.name: kind(
            game, config.komi, config.network, mesh, getattr(config, kind.name).updated(untimed)
        )
        for kind in _KINDS
    }
    for name in stages_of(config.stage) if must_fit else ():
        runtime.require_memory(mesh, {f"{name}.games or the network's size": _memory(stages[name])})
    return stages


def state_shapes(stage: Stage) -> Any:
    parts = part_shapes(stage.network, stage.game.go.size)
    return jax.eval_shape(stage.start, parts, jax.random.key(0))


def estimate_stages(stages: dict[str, Stage]) -> Estimate:
    """Counts one iteration of each, with games of the greatest length, in policy networks."""
    first = stages["rollout"]
    parts = part_shapes(first.network, first.game.go.size)
    planes = input_shapes(first.network, first.game).planes
    policy = jax.make_jaxpr(functools.partial(policy_logits, first.network))
    flops = count_flops(policy(parts["supervised"], planes).jaxpr)
    for stage in stages.values():
        stage.trace(state_shapes(stage), parts)
    costs = [stage.cost() for stage in stages.values() if stage is not first]
    return Estimate(
        parameters=sum(leaf.size for leaf in jax.tree.leaves(parts)),
        devices=first.mesh.size,
        bytes_per_device=max(map(_memory, stages.values())),
        bytes_available=runtime.device_memory(first.mesh),
        flops_per_position=flops,
        selfplay_flops=sum(cost.played for cost in costs) * flops,
        update_flops=sum(cost.learned for cost in costs) * FLOPS_OF_A_STEP * flops,
    )


def _memory(stage: Stage) -> int:
    return stage.cost().memory // stage.mesh.size + 3 * runtime.tree_bytes(state_shapes(stage))

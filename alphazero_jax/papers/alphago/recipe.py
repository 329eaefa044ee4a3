"""AlphaGo (Silver et al., 2016): people's games, then policy gradient, then a value network.

    alphazero-jax train --workdir=runs/alphago --recipe=alphago --records=games.zip

The preset is the paper's run, and `docs/fidelity.md` sets each line beside it. The smaller scales
also change the optimiser, and take noise out of REINFORCE.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning.heads import PolicyHead, ValueHead
from alphazero_jax.options import Options
from alphazero_jax.papers.alphago.networks import AlphaGo
from alphazero_jax.papers.alphago.reinforce import Reinforce
from alphazero_jax.papers.alphago.value import Value
from alphazero_jax.papers.alphago.value_games import ValueGames
from alphazero_jax.papers.on_records import MUON, PATTERNS
from alphazero_jax.papers.recipe import Recipe, build_optimizer, group
from alphazero_jax.training.stage import Stage
from alphazero_jax.training.supervised import Supervised

_SHARES = {"rollout": 0.02, "supervised": 0.1, "reinforce": 0.63, "value_games": 0.2, "value": 0.05}
_SGD = {"name": "sgd", "momentum": 0, "learning_rate": 0.003}
_SMALL = {
    "game": "go_9x9",
    **{f"{stage}.iterations": None for stage in _SHARES},
    **group("supervised", games=1024, tested=50_000),
    **group("supervised.optimizer", **MUON),
    **group("reinforce", games=32, snapshot_every=200, temperature=0.4, draws=64),
    **group("reinforce", opening_moves=2, baseline="rollouts"),
    **group("reinforce.optimizer", name="muon", learning_rate=0.00014),
    **group("reinforce.optimizer", final_rate=0.3, averaging=0.99),
    **group("value_games", games=256),
    **group("value", games=4096, tested=8192, rollouts=0),
    **group("value.optimizer", **MUON),
    **group("monitor", checkpoint_seconds=60, snapshot_every=20),
}


class Rollout(Supervised):
    name, makes, starts_afresh = "rollout", ("rollout", "tree"), True


class Policy(Supervised):
    starts_afresh = True


def _stages(options: Options, game: GoGame, model: AlphaGo) -> Iterator[Stage]:
    if model.planes != "alphago":
        raise UserError("alphago needs its own planes; leave network.planes out")

    def stage(cls: Any, part: object, *unread: str, **more: Any) -> Any:
        if cls.makes:
            more["optimizer"] = build_optimizer(options, f"{cls.name}.", "steps", "l2", *unread)
        return options.build(cls, f"{cls.name}.", game=game, model=part, whole=model, **more)

    def only(entry: str) -> AlphaGo:
        return dataclasses.replace(model, entries=(entry,))

    both = tuple(PolicyHead(name=name) for name in Rollout.makes)
    yield stage(Rollout, model.linear_policies, heads=both)
    yield stage(Policy, only("supervised"), heads=(PolicyHead(),))
    yield stage(Reinforce, model.policy_network, "batch")
    yield stage(ValueGames, model.policy_network)
    yield stage(Value, only("value"), heads=(ValueHead(),))


def _adapt(options: Options, game: str) -> None:
    # Later positions are nearly all decided, and a short run has no games to spare for them.
    latest = 450 if options.get("scale") == "paper" else 290
    area = GO_SIZES[game] ** 2 / 19**2
    options.change(f"for {game}", {"value_games.latest_move": round(latest * area)})


RECIPE = Recipe(
    {
        "game": "go_19x19",
        **group("network", architecture="alphago", planes="alphago", blocks=11, channels=192),
        **group("network", mask_eyes=True, pass_after=2),
        **PATTERNS,
        # 340 million steps, and the rate halves every 80 million.
        **group("supervised", iterations=680_000, games=1000, positions=8, tested=1_000_000),
        **group("supervised.optimizer", **_SGD, batch=16, halvings=340 / 80),
        **group("reinforce", iterations=10_000, games=128, snapshot_every=500),
        **group("reinforce.optimizer", **_SGD),
        **group("value_games", iterations=29_297, games=1024, latest_move=450),  # 30 million.
        **group("value", iterations=400_000, games=4000, positions=1, rollouts=100),
        **group("value.optimizer", **_SGD, batch=32),  # 50 million steps.
        **group("monitor", checkpoint_seconds=1800, snapshot_every=1000),
    },
    {
        "smoke": {
            **_SMALL,
            **{"iterations": 40, "rollout.tested": 8192},
            **{"value_games.games": 64, "value.games": 512},
            **group("network", blocks=1, channels=16),
            **group("supervised", games=512, tested=4096),
            **group("reinforce", games=16, baseline="none"),
        },
        "laptop": {**_SMALL, "minutes": 80, **group("network", blocks=4, channels=32)},
        "gpu": {
            **_SMALL,
            **{"minutes": 240, "network.channels": 128, "monitor.checkpoint_seconds": 300},
            **{"rollout.games": 1024, "supervised.games": 8192, "supervised.optimizer.batch": 512},
            **{"reinforce.games": 512, "value.games": 32_768, "value.optimizer.batch": 512},
            **group("value_games", games=4096, together=512),
        },
        "paper": {},
    },
    _adapt,
    _SHARES,
    _stages,
)

"""The cells of a study: each run to train and each match to play, named by what decides it."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from alphazero_jax.config.match import MatchConfig
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.config.stages import SHARES
from alphazero_jax.errors import UserError, about
from alphazero_jax.game_names import DEFAULT_GAME, is_go
from alphazero_jax.networks.files import is_bundled, load_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.match import match_game
from alphazero_jax.play.openings import read_openings
from alphazero_jax.recipes.configs import TOTALS, make_config, with_totals
from alphazero_jax.recipes.matches import require_playable, with_game
from alphazero_jax.recipes.players import (
    NETWORK_KINDS,
    SEARCH_KINDS,
    PlayerSpec,
    make_spec,
    split_player,
)
from alphazero_jax.recipes.rule_files import rule_identity
from alphazero_jax.settings import Settings
from alphazero_jax.studies.design import Design, TrainBudget
from alphazero_jax.studies.provenance import files_digest, game_digest, library_digest
from alphazero_jax.studies.variants import Variant
from alphazero_jax.training.placement import place
from alphazero_jax.training.stages.catalogue import make_stages

_TRAINED = "its own run"
_Load = Callable[[str], Network]


@dataclasses.dataclass(frozen=True)
class RunCell:
    """A network to train, on its own games or its source's. Equal variants share it."""

    id: str
    label: str
    config: TrainConfig
    source: "RunCell | None" = None


@dataclasses.dataclass(frozen=True)
class Side:
    """A variant under one seed: its player, and the run or the network that it plays with."""

    variant: int
    name: str
    spec: PlayerSpec
    run: RunCell | None = None
    network: Network | None = None

    def needs(self, run: RunCell) -> bool:
        return self.run is not None and (self.run.id == run.id or self.run.source is run)


@dataclasses.dataclass(frozen=True)
class MatchCell:
    """The games of two sides, on the openings of `config.seed`."""

    id: str
    label: str
    sides: tuple[Side, Side]
    config: MatchConfig


@dataclasses.dataclass(frozen=True)
class Plan:
    """All the work of a study, in order. `sides` has each variant under each seed.

    An id is `KIND-SETTINGS-SOURCES`, with a fingerprint of the settings and one of the code and
    the files that they use.
    """

    match: MatchConfig
    sides: tuple[Side, ...]
    runs: tuple[RunCell, ...]
    matches: tuple[MatchCell, ...]


def make_plan(design: Design) -> Plan:
    """Checks every player and every run, and starts none."""
    by_variant, load, source = [], functools.cache(load_network), None
    if design.games is not None:
        with about("[games]"):
            source = _run(design, "the games to learn from", design.games, None, load)
    for index, variant in enumerate(design.variants):
        with about(f"variant {variant.name!r}"):
            by_variant.append(_sides(design, index, variant, source, load))
    firsts = [sides[0] for sides in by_variant]
    match = with_game(design.match, {s.name: n for s in firsts if (n := _network_of(s))})
    for side in firsts:
        require_playable(side.name, side.spec, match.game)
    openings = match.openings and _found(design.folder, match.openings)
    match = match.updated({"openings": openings})
    given = openings and [o.moves for o in read_openings(match_game(match), openings)]
    identities = [[_identity(side) for side in sides] for sides in by_variant]
    files = functools.cache(files_digest)
    side_sources = [
        [(s.run and s.run.id, s.spec.engine and files(s.spec.engine.command)) for s in sides]
        for sides in by_variant
    ]

    matches = []
    for turn, seed in enumerate(design.seeds):
        config = match.updated({"seed": seed})
        # Neither of these two changes a game.
        conditions = _changes(config.updated({"engines": None, "engine_timeout": 60}))
        conditions = {**conditions, "openings": given} if given else conditions
        for pairing in design.pairings:
            first, second = (by_variant[index][turn] for index in pairing)
            id = _fingerprint([conditions, *(identities[index][turn] for index in pairing)])
            id += _sources(str(match.game), *(side_sources[index][turn] for index in pairing))
            label = f"{first.name} against {second.name}, seed {seed}"
            matches.append(MatchCell(f"match-{id}", label, (first, second), config))
    sides = tuple(side for turn in zip(*by_variant, strict=True) for side in turn)
    runs = {side.run.id: side.run for side in reversed(sides) if side.run}
    in_order = (*([source] if source else []), *reversed(runs.values()))
    return Plan(match, sides, in_order, tuple(matches))


def network_digest(network: Network) -> str:
    digest = hashlib.sha256(json.dumps(_changes(network.config), sort_keys=True).encode())
    for weights in jax.tree.leaves(network.params):
        digest.update(np.asarray(weights).tobytes())
    return digest.hexdigest()[:16]


def _sides(
    design: Design, index: int, variant: Variant, source: RunCell | None, load: _Load
) -> list[Side]:
    kind, keys = split_player(variant.player)
    keys |= variant.keys
    if kind in SEARCH_KINDS and not {"simulations", "seconds"} & keys.keys():
        keys |= {unit: value for unit, value in design.budget.move.flat().items() if value}
    if keys.get("net") and not is_bundled(str(keys["net"])):
        keys["net"] = _found(design.folder, str(keys["net"]))
    if "rule" in keys:
        file, colon, name = str(keys["rule"]).rpartition(":")
        keys["rule"] = (
            (_found(design.folder, file) if file.endswith(".py") else file) + colon + name
        )

    takes_network = kind in (*NETWORK_KINDS, *SEARCH_KINDS) and "net" not in keys
    if variant.train is None or not takes_network:
        spec = make_spec(kind, keys)
        network = load(spec.net) if spec.net else None
        if network:
            spec.take_from(network)
        return [Side(index, variant.name, spec, network=network)] * len(design.seeds)
    spec = make_spec(kind, keys | {"net": _TRAINED})
    runs = (
        _run(design, f"{variant.name}, seed {seed}", {**variant.train, "seed": seed}, source, load)
        for seed in design.seeds
    )
    return [Side(index, variant.name, spec, run) for run in runs]


def _run(
    design: Design, name: str, train: Mapping[str, object], source: RunCell | None, load: _Load
) -> RunCell:
    if "games_from" in train:
        raise UserError("a study makes its own games; put their settings in a [games] table")
    # The study's matches rate the runs, so by default they do not rate themselves.
    game = design.match.game or DEFAULT_GAME
    rules = {"komi": design.match.komi} if is_go(game) else {}
    given = {"scale": design.scale, "game": game, **rules, "monitor.pairs": 0, **train}
    start = given.get("initial_network")
    if start and not is_bundled(str(start)):
        given["initial_network"] = _found(design.folder, str(start))
    if design.records and (given.get("recipe") in SHARES or given.get("stage")):
        given["records"] = design.records
    elif given.get("records"):
        given["records"] = _found(design.folder, str(given["records"]))
    config = make_config(
        given | {"games_from": source.id if source else None}, source.config if source else None
    )
    if design.scale == "smoke" or not any(name.endswith(TOTALS) for name in given):
        total = _total(design.budget.train, config)
        config = config.updated(with_totals({"stage": config.stage, **total}))
    if config.seed not in design.seeds[1:]:
        (make_stages if config.has_stages else place)(config, is_new=True)
    if config.has_stages and not config.records and config.stage in (None, "rollout", "supervised"):
        raise UserError("it learns from game records; add --records=PATH")

    identity = {k: v for k, v in _changes(config).items() if not k.startswith("monitor.")}
    if config.initial_network:
        identity["initial_network"] = network_digest(load(config.initial_network))
    if source:
        identity["games_from"] = without_sources(source.id)
    records = config.records and design.digest_of_records(config.records)
    id = f"run-{_fingerprint(identity)}{_sources(config.game, source and source.id, records)}"
    return RunCell(id, f"training {name}", config, source)


def _total(budget: TrainBudget, config: TrainConfig) -> dict[str, object]:
    """Returns a budget as a run's totals, in whole iterations rounded up."""
    if budget.seconds:
        return {"minutes": budget.seconds / 60, "iterations": None}
    per_move = config.growth.mean_simulations(config.search.simulations)
    positions = budget.positions or math.ceil((budget.simulations or 0) / per_move)
    if not positions:
        return {}
    if config.has_stages and positions > 1:  # One is what `smoke` cuts a budget to.
        raise UserError("a run on records has no self-play to count; give its budget in seconds")
    return {"minutes": None, "iterations": -(-positions // config.positions_per_iteration)}


def _network_of(side: Side) -> Network | None:
    """Of a run, only what says which games its network can play."""
    return (
        Network(side.run.config.network, side.run.config.game, None) if side.run else side.network
    )


def _identity(side: Side) -> dict[str, Any]:
    spec = side.spec
    identity = {
        "kind": spec.kind,
        "search": _changes(spec.search),
        "seconds": spec.seconds,
        "mixture": spec.own and _changes(spec.own),
        "prior": spec.prior != "supervised" and spec.prior,
        "rule": spec.rule and rule_identity(spec.rule),
        "engine": spec.engine and [Path(spec.engine.command[0]).name, *spec.engine.command[1:]],
        "run": side.run and without_sources(side.run.id),
        "network": side.network and network_digest(side.network),
    }
    return {name: value for name, value in identity.items() if value}


def _changes(settings: Settings) -> Mapping[str, Any]:
    defaults = type(settings)().flat()
    return {name: value for name, value in settings.flat().items() if value != defaults[name]}


def without_sources(id: str) -> str:
    return id.rpartition("-")[0]


def _sources(game: str, *more: object) -> str:
    return "-" + _fingerprint([library_digest(), game_digest(game), *more])[:8]


def _fingerprint(identity: object) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def _found(folder: Path, name: str) -> str:
    """A path in a study is looked for beside its file, and then in the current directory."""
    try:
        return str((folder / name).absolute()) if (folder / name).exists() else name
    except (OSError, ValueError) as error:
        raise UserError(f"cannot look for {name[:80]!r}; mend the path") from error

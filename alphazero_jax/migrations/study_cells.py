"""Takes over the cells of format version 1, whose ids did not say which code had made them."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alphazero_jax.arena.engines import Engine
from alphazero_jax.arena.openings import given_openings
from alphazero_jax.arena.standings import digest_of
from alphazero_jax.config.settings import settings_of
from alphazero_jax.config.user_code import own_file_digest
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import names_code
from alphazero_jax.games.game import Game
from alphazero_jax.migrations.settings import version_1_defaults
from alphazero_jax.networks import load_network
from alphazero_jax.papers.catalogue import RULES
from alphazero_jax.records.sgf.reader import read_records
from alphazero_jax.storage.files import writing
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.studies.cells import Cell, StudyDir
from alphazero_jax.studies.plan import Entry, MatchCell, Plan, RunCell, fingerprint, network_digest
from alphazero_jax.training.run import has_stages

_WITH_OTHER_RULES = ("chess", "animal_shogi", "shogi")  # In repetitions, or entering kings.
# A version 1 id is a fingerprint of the values that differ from these, and from the search's.
_MATCH = {"pairs": 50, "seed": 0, "komi": 7.5, "ko": "superko"}
_OF_PAPERS: dict[str, dict[str, Any]] = {
    "alphago": {"policy": True, "value": True, "rollouts": True, "mixing": 0.5}
    | {"prior_temperature": 0.67, "answers": None, "resign": -0.8},
    "darkforest": {"search": "puct", "top": 7, "cumulative": 1.0, "noise": 0.0, "hurried": 0.05},
}


def adopt_version_1(plan: Plan, directory: StudyDir) -> None:
    """Renames the cells that today's code would make alike. The others are left as stale."""
    if names_code(plan.game.source) or plan.game.source in _WITH_OTHER_RULES:
        return
    stored: dict[str, Any] = {}
    former: dict[str, str] = {}
    for path in directory.run("").glob("run-" + "?" * 16):
        with contextlib.suppress(UserError):
            stored[path.name] = Workdir(path).read_config()
    for run in plan.runs:
        old = next((id for id in stored if _trains_alike(run, stored[id], former)), None)
        if old and _move(directory.run(old), directory.run(run.id)):
            former[run.id] = old
            if cell := directory.read(old):
                _replace(directory, old, run.id, cell)
    has_any = any(directory.cells.glob("match-" + "?" * 16 + ".json"))
    for match in plan.matches if has_any else ():
        if cell := directory.read(old := _former_id(plan.game, match, former)):
            files = list(directory.games(old, "").parent.glob(f"{old}.*"))
            count = 2 * match.config.pairs
            games = _digests(files[0]) if files else [f"{old} {n}" for n in range(count)]
            # Disputed games had no result, and a match of repeats gets better openings now.
            if sum(map(len, cell.points)) == count and 2 * len(set(games)) >= count:
                for file in files:
                    _move(file, directory.games(match.id, file.suffix))
                cell = dataclasses.replace(cell, games=sorted(set(games)))
                _replace(directory, old, match.id, cell)


def _trains_alike(cell: RunCell, stored: Mapping[str, Any], former: Mapping[str, str]) -> bool:
    """Returns whether a stored run would train the same way today.

    An unknown komi in records, and the games that play on, are treated differently now.
    """
    own = {
        n: value
        for n, value in cell.run.settings.items()
        if not n.startswith(("monitor.", "device."))
    }
    if has_stages(own) or own.get("selfplay.settled") or own["initial_network"]:
        return False
    own["games_from"] = cell.source and former.get(cell.source.id, "")
    source = stored.get("games_from") and Path(stored["games_from"]).name
    old = {**stored, "games_from": source}
    # A null stood for the value of the rule or its paper.
    return all(
        old.get(n) == v
        or (old.get(n) is None and n not in cell.given and n.startswith(("search.", "heads")))
        for n, v in own.items()
    )


def _former_id(game: Game, match: MatchCell, runs: Mapping[str, str]) -> str:
    config = settings_of(match.config) | {"engines": None, "engine_timeout": None}
    conditions = _changes(config, dict.fromkeys(config) | _MATCH)
    if match.config.openings:  # All of them counted, and a file had at most 2,000.
        every = given_openings(game, match.config.updated({"pairs": 2000}))
        conditions["openings"] = [opening.moves for opening in every]
    return f"match-{fingerprint([conditions, *(_identity(side, runs) for side in match.sides)])}"


def _identity(entry: Entry, runs: Mapping[str, str]) -> dict[str, Any]:
    kind = entry.kind
    player = entry.player
    keys = entry.keys.resolved
    usual = version_1_defaults("search.")
    if isinstance(player, Engine):
        return {"kind": kind, "engine": [Path(player.command[0]).name, *player.command[1:]]}
    rule = getattr(player, "rule", None)
    own = {}
    cls = type(rule)
    if kind == "search":
        own = {"class": cls.__name__, "code": own_file_digest(cls), "fields": settings_of(rule)}
    is_given = set(entry.keys.given)
    if kind == "darkforest":
        is_given.add("exploration")
    search = {
        n: v
        for n, v in keys.items()
        if n in usual
        and v is not None
        and n not in own.get("fields", ())
        and (usual[n] is not None or n in is_given)
    }
    implied = keys.get("search", "puct" if kind == "alphago" else "gumbel")
    search["rule"] = kind if kind in RULES else implied
    search |= {"paper": "alphago"} if kind == "alphago" else {}
    network = keys.get("net") and load_network(keys["net"], keys.get("architecture"))
    identity = {
        "kind": kind,
        "search": _changes(search, usual),
        "seconds": keys.get("seconds"),
        "mixture": _changes(keys, _OF_PAPERS.get(kind, {})),
        "prior": keys.get("prior") == "reinforced" and "reinforced",
        "rule": own,
        "run": entry.run and runs.get(entry.run.id, "one that was not taken over"),
        "network": network
        and network_digest(
            network, _changes(network.config.settings(), version_1_defaults("network."))
        ),
    }
    return {name: value for name, value in identity.items() if value}


def _changes(values: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in usual and value != usual[name]}


def _digests(file: Path) -> list[str]:
    if file.suffix == ".sgf":
        return [digest_of(each.record) for each in read_records(file) if each.record]
    return re.findall(r"\]\n\n(.*?)\n\n", file.read_text(errors="replace"), re.DOTALL)


def _move(old: Path, new: Path) -> bool:
    with writing(new):
        return old.exists() and not new.exists() and bool(old.rename(new))


def _replace(directory: StudyDir, old: str, id: str, cell: Cell) -> None:
    directory.write(id, cell)
    with writing(directory.cells):
        (directory.cells / f"{old}.json").unlink()

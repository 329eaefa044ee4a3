"""Takes over the cells of format version 1, whose ids did not say which code had made them."""

import dataclasses
import re
from pathlib import Path

from alphazero_jax.config.run import TrainConfig
from alphazero_jax.game_names import is_own_game
from alphazero_jax.play.standings import digest_of
from alphazero_jax.records.sgf.reader import read_records
from alphazero_jax.storage.files import writing
from alphazero_jax.studies.cells import Cell, StudyDir
from alphazero_jax.studies.plan import Plan, without_sources

_WITH_OTHER_RULES = ("chess", "animal_shogi")  # They missed some repetitions.


def adopt_version_1(plan: Plan, directory: StudyDir) -> None:
    """Renames the cells that today's code would make alike. The others are left as stale."""
    game = str(plan.match.game)
    if is_own_game(game) or game in _WITH_OTHER_RULES:
        return
    adopted = set()
    for run in plan.runs:
        is_alike = _trains_alike(run.config) and (not run.source or run.source.id in adopted)
        if is_alike and _move(directory.run(without_sources(run.id)), directory.run(run.id)):
            adopted.add(run.id)
            if cell := directory.read(without_sources(run.id)):
                _replace(directory, run.id, cell)
    for match in plan.matches:
        former = without_sources(match.id)
        cell = directory.read(former)
        if not cell or any(side.run and side.run.id not in adopted for side in match.sides):
            continue
        files = list(directory.games(former, "").parent.glob(f"{former}.*"))
        count = 2 * match.config.pairs
        games = _digests(files[0]) if files else [f"{former} {n}" for n in range(count)]
        # Disputed games had no result, and a match of repeats gets better openings now.
        if sum(map(len, cell.points)) == count and 2 * len(set(games)) >= count:
            for file in files:
                _move(file, directory.games(match.id, file.suffix))
            _replace(directory, match.id, dataclasses.replace(cell, games=sorted(set(games))))


def _trains_alike(config: TrainConfig) -> bool:
    """An unknown komi in records, and the games that play on, are treated differently now."""
    return not (config.has_stages or config.selfplay.settled)


def _digests(file: Path) -> list[str]:
    if file.suffix == ".sgf":
        return [digest_of(each.record) for each in read_records(file) if each.record]
    return re.findall(r"\]\n\n(.*?)\n\n", file.read_text(errors="replace"), re.DOTALL)


def _move(old: Path, new: Path) -> bool:
    with writing(new):
        return old.exists() and not new.exists() and bool(old.rename(new))


def _replace(directory: StudyDir, id: str, cell: Cell) -> None:
    directory.write(id, cell)
    with writing(directory.cells):
        (directory.cells / f"{without_sources(id)}.json").unlink()

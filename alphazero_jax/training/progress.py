"""A run's strength over time, from the matches in its metrics."""

from collections.abc import Sequence

from alphazero_jax.arena.ratings import Encounter, Rating, fit_ratings
from alphazero_jax.storage.metrics import Metrics

_KINDS = ("between_yardsticks", "yardsticks", "matches")


def snapshot_ratings(history: Sequence[Metrics]) -> dict[int | str, Rating]:
    """Returns the rating of each snapshot by its iteration, and of each anchor by its name.

    `random` is rated 0, or the initial network in a run that has not played it.
    """
    anchor = "random" if any(line.get("yardsticks") for line in history) else _first(history)
    index: dict[int | str, int] = {anchor: 0}
    encounters = []
    outgrown = set()
    for line in history:
        for match in (match for kind in _KINDS for match in line.get(kind, ())):
            player = match.get("player", line["iteration"])
            opponent = match["opponent"]
            points = match["points"]
            games = match["games"]
            # Another perfect score says nothing new, and its extra draw would flatten the curve.
            if points == games and opponent in outgrown and line.get("matches"):
                continue
            if points == games and isinstance(opponent, str):
                outgrown.add(opponent)
            sides = (index.setdefault(side, len(index)) for side in (player, opponent))
            weight = match.get("distinct_games", games) / games
            encounters.append(Encounter(next(sides), next(sides), points, games, weight))
    return dict(zip(index, fit_ratings(len(index), encounters), strict=True))


def _first(history: Sequence[Metrics]) -> int:
    """Returns the iteration of the first snapshot, which follows any stages before self-play."""
    return int(max((line["iteration"] for line in history if "stage" in line), default=0))


def last_matches(history: Sequence[Metrics]) -> dict[str, tuple[Metrics, Metrics]]:
    """Returns for each anchor its last match, after the line of metrics that holds it."""
    return {m["opponent"]: (line, m) for line in history for m in line.get("yardsticks", ())}

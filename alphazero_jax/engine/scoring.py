"""How each rule counts a game, and when it is safe to pass."""

import dataclasses

from alphazero_jax.arena.judging import Judgement, areas, judge_of
from alphazero_jax.engine.goban import Goban, MoveRules
from alphazero_jax.games.go.record import GameRecord
from alphazero_jax.records.sgf.phrases import CHINESE_RULES


@dataclasses.dataclass(frozen=True)
class Rules:
    """A way to count a game.

    Attributes:
        name: as SGF and people write it.
        agrees_on_dead: whether dead stones come off the board without being captured.
        free_stones: the handicap stones for which White gets no point; None for all.
        move_rules: the moves that a client may play, and the engine does not.
        by_territory: whether territory and prisoners count, and not area.
    """

    name: str
    agrees_on_dead: bool = True
    free_stones: int | None = None
    move_rules: MoveRules = MoveRules()
    by_territory: bool = False

    def with_compensation(self, goban: Goban, color: int) -> Goban:
        """Returns the game with the komi under which an area count agrees with these rules.

        By territory, stones earn nothing, and `color`, to move, may yet place the odd one.
        """
        if self.by_territory:
            return goban.changed(komi=goban.komi + goban.surplus + 0.5 - color)
        return goban.changed(komi=self._komi(goban))

    def judged_lead(self, goban: Goban, judgement: Judgement) -> float:
        """Returns Black's lead with the dead stones removed."""
        if self.by_territory:
            return judgement.territory_lead - goban.surplus - goban.komi
        return int(judgement.areas.sum()) - self._komi(goban)

    def final_lead(self, goban: Goban, judgement: Judgement) -> float:
        """Returns Black's final lead. A count by territory takes the dame as filled."""
        if not self.by_territory:
            return self.judged_lead(goban, judgement)
        komi = self.with_compensation(goban, goban.to_move).komi
        lead = judge_of(goban.size).final_territory_lead(judgement, komi, goban.to_move)
        return lead - goban.surplus - goban.komi

    def standing_lead(self, goban: Goban) -> float:
        """Returns Black's lead by area, with every stone alive."""
        return int(areas(goban.stones).sum()) - self._komi(goban)

    def _komi(self, goban: Goban) -> float:
        owed = 0 if self.free_stones is None else goban.handicap - self.free_stones
        return goban.komi + max(owed, 0)


RULES = {
    "tromp-taylor": Rules("Tromp-Taylor", agrees_on_dead=False),
    "chinese": Rules("Chinese", free_stones=0),
    "japanese": Rules("Japanese", move_rules=MoveRules(superko="none"), by_territory=True),
    "aga": Rules("AGA", free_stones=1, move_rules=MoveRules(superko="situational")),
    "new_zealand": Rules("NZ", move_rules=MoveRules(superko="situational", suicide=True)),
}
_AS_WRITTEN = {
    "japanese": ("jap", "jp", "kor", "日", "韓", "韩", "한국"),
    "chinese": (*CHINESE_RULES, "goe", "ing"),
    "aga": ("aga", "bga", "french"),
    "new_zealand": ("nz", "new"),
    "tromp-taylor": ("tromp", "tt"),
}
_LEAST_AREA_KOMI = 7


def rules_of(record: GameRecord) -> tuple[Rules, bool]:
    """Returns a record's rules, and whether it names them. If not, they go by its komi."""
    for name, starts in _AS_WRITTEN.items():
        if record.rules.lower().startswith(starts):
            return RULES[name], True
    is_low = record.komi is not None and record.komi < _LEAST_AREA_KOMI
    return RULES["japanese" if is_low else "chinese"], False


@dataclasses.dataclass(frozen=True)
class Ending:
    """What a pass would mean for the side to move.

    Attributes:
        judgement: of the position.
        is_safe: the count would not be a loss, and no clean-up is owed.
        is_due: the game is settled, and nothing on the board can change who wins.
        lead: that side's, with the dead stones removed.
    """

    judgement: Judgement
    is_safe: bool
    is_due: bool
    lead: float

    @property
    def leads(self) -> bool:
        return self.lead >= 0


def ending(rules: Rules, goban: Goban, judgement: Judgement, color: int, cleans_up: bool) -> Ending:
    sign = 1 - 2 * color
    judged = sign * rules.judged_lead(goban, judgement)
    must_capture = cleans_up or not rules.agrees_on_dead
    counted = (
        sign * rules.standing_lead(goban) if must_capture and not rules.by_territory else judged
    )
    owes = cleans_up and bool((judgement.dead & (goban.stones == -sign)).any())
    is_due = judgement.is_settled and not owes and (judged < 0 or counted >= min(judged, 0.5))
    return Ending(judgement, counted >= 0 and not owes, is_due, judged)

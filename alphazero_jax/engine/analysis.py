"""All that is compiled for one size of board: a player that thinks, and a judge of the ending."""

import dataclasses

import numpy as np

from alphazero_jax.arena.engines import Engine
from alphazero_jax.arena.judging import Judge, judge_of
from alphazero_jax.engine.analysers import Analyser, make_analyser
from alphazero_jax.engine.config import EngineConfig
from alphazero_jax.engine.focus import Focus
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.scoring import Ending, Rules, ending
from alphazero_jax.game_names import DEFAULT_KOMI
from alphazero_jax.search.players import Player


@dataclasses.dataclass(frozen=True)
class Analysis:
    """An analyser and a judge, for one size of board."""

    analyser: Analyser
    judge: Judge

    @classmethod
    def compiled(
        cls, player: Player | Engine, limit: int | None, size: int, config: EngineConfig
    ) -> "Analysis":
        """Returns one of which nothing is left to compile."""
        analysis = cls(make_analyser(player, limit, size, config), judge_of(size))
        analysis.analyser.warm_up()
        empty = Goban.set_up(size, DEFAULT_KOMI, (), superko=False)
        analysis.judge(empty.stones, empty.komi)
        return analysis

    def set_position(
        self,
        goban: Goban,
        rules: Rules,
        color: int,
        seconds: float,
        *,
        cleans_up: bool = False,
        focus: Focus = Focus(),
    ) -> Ending:
        """Sets the analyser to a position. It may pass only where that is safe."""
        counted = rules.with_compensation(goban, color)
        end = ending(rules, goban, self.judge(counted.stones, counted.komi), color, cleans_up)
        allowed = np.append(goban.legal_moves(color)[:-1], end.is_safe)
        is_free = focus.bans(len(allowed))[color] == 0
        self.analyser.set_position(counted, color, allowed & is_free, seconds, focus)
        return end

"""All that is compiled for one size of board: a player that thinks, and a judge of the ending."""

import dataclasses
import math

import numpy as np

from alphazero_jax.arena.engines import Engine
from alphazero_jax.arena.judging import Judge, judge_of
from alphazero_jax.engine.analysers import make_analyser
from alphazero_jax.engine.config import EngineConfig
from alphazero_jax.engine.focus import Focus
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.opinions import Analyser
from alphazero_jax.engine.scoring import RULES, Ending, Rules, ending
from alphazero_jax.game_names import DEFAULT_KOMI
from alphazero_jax.search.players import Player

_STEPS_TO_LEARN_SPEED = 4


@dataclasses.dataclass(frozen=True)
class Analysis:
    analyser: Analyser
    judge: Judge

    @classmethod
    def compiled(
        cls, player: Player | Engine, limit: int | None, size: int, config: EngineConfig
    ) -> "Analysis":
        """Plays two moves, the second with a kept tree, so that nothing is left to compile."""
        analysis = cls(make_analyser(player, limit, size, config), judge_of(size))
        goban = Goban.set_up(size, DEFAULT_KOMI, (), superko=False)
        for color in (0, 1):
            analysis.look_at(goban, RULES[config.rules], color, seconds=0)
            for _ in range(_STEPS_TO_LEARN_SPEED):
                analysis.analyser.think(math.inf)
            goban = goban.after(color, analysis.analyser.candidates()[0].move)
        return analysis

    def look_at(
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
        self.analyser.look_at(counted, color, allowed & is_free, seconds, focus)
        return end

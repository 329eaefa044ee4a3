"""All that is compiled for one size of board: a player that thinks, and a judge of the ending."""

import dataclasses
import math

import numpy as np

from alphazero_jax.config.engine import EngineConfig
from alphazero_jax.config.go import DEFAULT_KOMI
from alphazero_jax.engine.focus import Focus
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.opinions import Thinker
from alphazero_jax.engine.scoring import RULES, Ending, Rules, ending
from alphazero_jax.engine.thinkers import Hired
from alphazero_jax.play.judging import Judge

_STEPS_TO_LEARN_SPEED = 4


@dataclasses.dataclass(frozen=True)
class Mind:
    thinker: Thinker
    judge: Judge

    @classmethod
    def compiled(cls, hired: Hired, size: int, config: EngineConfig) -> "Mind":
        """Plays two moves, the second with a kept tree, so that nothing is left to compile."""
        mind = cls(hired.thinker(size, config), Judge(size))
        goban = Goban.set_up(size, DEFAULT_KOMI, (), superko=False)
        for color in (0, 1):
            mind.look_at(goban, RULES[config.rules], color, seconds=0)
            for _ in range(_STEPS_TO_LEARN_SPEED):
                mind.thinker.think(math.inf)
            goban = goban.after(color, mind.thinker.candidates()[0].move)
        return mind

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
        """Sets the thinker to a position. It may pass only where that is safe."""
        counted = rules.with_compensation(goban)
        end = ending(rules, goban, self.judge(counted.stones, counted.komi), color, cleans_up)
        allowed = np.append(goban.legal_moves(color)[:-1], end.is_safe)
        is_free = focus.bans(len(allowed))[color] == 0
        self.thinker.look_at(counted, color, allowed & is_free, seconds, focus)
        return end

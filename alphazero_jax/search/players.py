"""`Player`: the one type that self-play, matches and the engine all ask for moves."""

import abc
import copy
import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import mctx
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config.settings import Settings, replaced, setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.models.model import Network, Params
from alphazero_jax.search.evaluators import (
    Evaluator,
    NetworkEvaluator,
    PlayoutEvaluator,
    mask_logits,
)

NO_MOVE = RESIGN = -1
"""Observing it makes a player forget the game, and choosing it resigns."""
Memory = Any
"""`[B, ...]` what a player keeps of each game between its moves; None for most players."""


class Decision(struct.PyTreeNode):
    """What a player makes of a batch of positions. Values are for the mover.

    Attributes:
        move: `[B]` the move to play.
        policy: `[B, A]` its probabilities for the moves, which self-play learns.
        value: `[B]` the result that it expects.
        memory: what it wants back for its next decision, after `observe`.
        outputs: the `Evaluation.outputs` of these positions.
        best_value: `[B]` of a search, the better of the root's mean and its move's Q.
        tree: of a search, a batched `mctx.Tree`.
        bounds: `[B, 2]` of a solver, the least and the most that best play is proved to give.
    """

    move: Array
    policy: Array
    value: Array
    memory: Memory = None
    outputs: dict[str, Any] = struct.field(default_factory=dict)
    best_value: Array | None = None
    tree: mctx.Tree | None = None
    bounds: Array | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Player(Settings, abc.ABC):
    """Picks moves over a batch. It is a pytree of its weights, so new ones compile nothing.

    Attributes:
        game: what it plays. A match or a `System` fills this in.
        network: what judges positions, or None for random playouts. A `System` fills this in.
        evaluator: judges them in the place of either, with the network's weights if there are any.
        name: its name in results and game files.
        needs: the parts of a network that it reads.
        flag_group: what the flags of its settings start with, in self-play.
    """

    game: Game | None = None
    network: Network | None = None
    evaluator: Evaluator | None = None
    name: str = dataclasses.field(default="", compare=False)
    needs: ClassVar[tuple[str, ...]] = ()
    flag_group: ClassVar[str] = "player"

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, _flatten, _unflatten)

    @abc.abstractmethod
    def decide(
        self, key: Array, states: pgx.State, memory: Memory = None, simulations: Array | None = None
    ) -> Decision:
        """Decides a batch of live states. A clock sets `simulations`, in place of the player's."""

    def init(self, states: pgx.State) -> Memory:
        """Returns the memory of games that it has not seen before."""
        return None

    def observe(self, memory: Memory, moves: Array) -> Memory:
        """Returns `memory` after `[B]` moves, by either side."""
        return memory

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with these fields changed."""
        return replaced(self, **changes)

    def for_self_play(self) -> Self:
        """Returns the player with the noise that it needs to explore, unless that is set."""
        return self

    def without_noise(self) -> Self:
        """Returns the player without the exploration of self-play."""
        return self

    @property
    def takes_a_budget(self) -> bool:
        """Whether `decide` can be told to make fewer simulations than its own."""
        return False

    @property
    def innermost(self) -> "Player":
        """The player itself, or the one inside any wrappers."""
        return self

    @property
    def params(self) -> Params:
        return self.network and self.network.params

    def own_game(self) -> Game:
        """Returns its game, and refuses if it has none."""
        if self.game is None:
            raise UserError(f"this {type(self).__name__} has no game; give it game=make_game(...)")
        return self.game

    def own_evaluator(self, *, random_symmetry: bool = False) -> Evaluator:
        """Returns its evaluator, or else its network's, or else random playouts."""
        if self.evaluator or not self.network:
            return self.evaluator or PlayoutEvaluator(self.own_game())
        turns = random_symmetry and not self.network.config.is_isotropic
        return NetworkEvaluator(self.network.config, self.own_game(), turns)


def _flatten(player: Player) -> tuple[tuple[Any], Player]:
    return (player.network,), _unflatten(player, (None,))


def _unflatten(static: Player, leaves: tuple[Any]) -> Player:
    player = copy.copy(static)  # JAX may hand in anything as leaves, so nothing is checked.
    object.__setattr__(player, "network", leaves[0])
    return player


@dataclasses.dataclass(frozen=True)
class Wrapper(Player):
    """A player that asks an `inner` one, and lends it its own game and network.

    Subclass it with a `decide` that changes what `super().decide` returns.
    """

    inner: Player

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inner.network:  # Weights are leaves of the outermost player alone.
            object.__setattr__(self, "network", self.network or self.inner.network)
            object.__setattr__(self, "inner", self.inner.replace(network=None))

    def decide(
        self, key: Array, states: pgx.State, memory: Memory = None, simulations: Array | None = None
    ) -> Decision:
        return self._bound.decide(key, states, memory, simulations)

    def init(self, states: pgx.State) -> Memory:
        return self._bound.init(states)

    def observe(self, memory: Memory, moves: Array) -> Memory:
        return self._bound.observe(memory, moves)

    def for_self_play(self) -> Self:
        return self.replace(inner=self.inner.for_self_play())

    def without_noise(self) -> Self:
        return self.replace(inner=self.inner.without_noise())

    @property
    def innermost(self) -> Player:
        return self._bound.innermost

    @property
    def _bound(self) -> Player:
        return self.inner.replace(game=self.game or self.inner.game, network=self.network)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RandomPlayer(Player):
    """Plays every legal move, the pass included, with equal probability."""

    def decide(self, key: Array, states: pgx.State, *_: Any, **__: Any) -> Decision:
        logits = jnp.where(states.legal_action_mask, 0.0, -jnp.inf)
        move = jax.random.categorical(key, logits)
        return Decision(move, jax.nn.softmax(logits), value=jnp.zeros(len(logits)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PolicyPlayer(Player):
    """Plays a network's policy, without search."""

    temperature: float | None = setting(None, "Divides the logits; 0 plays the best move.", low=0)
    needs = ("policy",)

    def decide(self, key: Array, states: pgx.State, *_: Any, **__: Any) -> Decision:
        evaluation_key, move_key = jax.random.split(key)
        evaluation = self.own_evaluator()(self.params, evaluation_key, states)
        logits = mask_logits(evaluation.logits, states.legal_action_mask)
        move = sample(move_key, logits, self.temperature)
        return Decision(move, jax.nn.softmax(logits), evaluation.value, outputs=evaluation.outputs)

    def for_self_play(self) -> Self:
        return self.replace(temperature=1.0) if self.temperature is None else self

    def without_noise(self) -> Self:
        return self.replace(temperature=None)


def sample(key: Array, logits: Array, temperature: float | None) -> Array:
    """Samples by logits / temperature, in a form that is exact at 0 and cannot overflow."""
    if not temperature:
        return jnp.argmax(logits, axis=-1)
    return jnp.argmax(logits + temperature * jax.random.gumbel(key, logits.shape), axis=-1)

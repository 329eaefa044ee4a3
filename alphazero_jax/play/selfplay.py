"""Self-play as one `scan`: every lane plays a game, and starts the next as soon as it ends."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.selfplay import ResignConfig, SelfPlayConfig
from alphazero_jax.games.game import Game, outcome_of_move
from alphazero_jax.games.go.position import ownership
from alphazero_jax.networks.network import Params, encode, judges_territory
from alphazero_jax.play.openings import opening_move
from alphazero_jax.play.players import NO_MOVE, Decision, Memory, Player, RandomPlayer
from alphazero_jax.play.resignation import Verdicts, Watch
from alphazero_jax.records.replay import Result, Steps, new_steps


class PlayedGames(struct.PyTreeNode):
    """One finished game per lane.

    Attributes:
        moves: `[G, max_moves]`, of which the first `length` count.
        length: `[G]`, and 0 before a lane's first game has ended.
        outcome: `[G]` the first player's reward.
        komi: `[G]` in Go.
        score: `[G]` in Go, Black's lead by area.
        resigned: `[G]` in a run that resigns or stops settled games.
    """

    moves: Array
    length: Array
    outcome: Array
    komi: Array | None
    score: Array | None
    resigned: Array | None


class Lanes(struct.PyTreeNode):
    """The games that carry over from one iteration to the next.

    Attributes:
        states: `[G]` live states.
        first_players: `[G]` the ids of those who moved first. Go's states know that themselves.
        watch: in a run that resigns.
        moves: `[G, max_moves]` the moves so far.
        previous: the last game that each lane finished.
    """

    states: pgx.State
    first_players: Array | None
    watch: Watch | None
    moves: Array
    previous: PlayedGames


class Tally(struct.PyTreeNode):
    """`[G]` sums over the games that ended in each lane. A draw is half a win."""

    games: Array
    moves: Array
    first_wins: Array
    draws: Array
    resigned: Array
    verdicts: Verdicts | None


_Carry = tuple[Lanes, Memory]
_PLAYS_ON_EVERY = 5  # These lanes finish every game, which keeps the guesses honest.
_VARIETY = 2  # Folding in 0 or 1 would give a key that `split` has given already.
_NEWTON_STEPS = 6


@dataclasses.dataclass(frozen=True)
class SelfPlay:
    """Static: who plays what, and for which network the positions are recorded."""

    game: Game
    player: Player
    network: NetworkConfig
    config: SelfPlayConfig
    komi: float
    resign: ResignConfig = ResignConfig()

    def start(self, key: Array, count: int) -> Lanes:
        """Returns `count` lanes at the start of their first game."""
        moves, zeros = jnp.zeros((count, self.game.max_moves), jnp.int16), jnp.zeros(count)
        in_go, resigned = zeros if self.game.is_go else None, self._if_resigning(zeros != 0)
        previous = PlayedGames(moves, jnp.int32(zeros), zeros, in_go, in_go, resigned)
        return self._new_games(key, moves, previous)

    def blank_steps(self, lanes: Lanes, length: int, *, with_guesses: bool = False) -> Steps:
        """Returns zeros in the shape of `length` steps of each lane."""
        never_stops = dataclasses.replace(self.config, settled=0)
        unsearched = dataclasses.replace(self, player=RandomPlayer(), config=never_stops)
        lanes = unsearched.start(jax.random.key(0), len(lanes.moves))
        _, (step, _) = jax.eval_shape(
            unsearched._move, None, -1, None, False, (lanes, None), jax.random.key(0)
        )
        if with_guesses:
            step = step.replace(owners=step.result.ownership, later_owners=step.result.ownership)
        return jax.tree.map(lambda x: jnp.zeros((len(x), length, *x.shape[1:]), x.dtype), step)

    def play(
        self,
        params: Params,
        key: Array,
        lanes: Lanes,
        threshold: Array | float = -1.0,
        simulations: Array | None = None,
        first_lane: Array | int = 0,
    ) -> tuple[Lanes, Steps, Tally]:
        """Plays one iteration's `T` moves in every lane. The steps are `[G, T, ...]`.

        A player resigns once its hope is below `threshold`, if the run resigns at all. Its memory
        starts empty, so a checkpoint need not hold its trees. `first_lane` is the number of lanes
        on the devices before this one.
        """
        keys = jax.random.split(key, self.config.moves)
        may_stop = (first_lane + jnp.arange(len(lanes.moves))) % _PLAYS_ON_EVERY != 0
        move = functools.partial(self._move, params, threshold, simulations, may_stop)
        (lanes, _), per_move = jax.lax.scan(move, (lanes, self.player.init(lanes.states)), keys)
        steps, tallies = per_move
        by_lane = jax.tree.map(lambda field: field.swapaxes(0, 1), steps)
        return lanes, by_lane, jax.tree.map(lambda field: field.sum(axis=0), tallies)

    def _new_games(self, key: Array, moves: Array, previous: PlayedGames) -> Lanes:
        count, config = len(moves), self.config
        start_key, share_key, spread_key, watch_key, opening_key = jax.random.split(key, 5)
        varied = jax.random.bernoulli(share_key, config.komi_share, (count,))
        half_points = jnp.round(2 * config.komi_spread * jax.random.normal(spread_key, (count,)))
        states = self.game.start(start_key, count, self.komi + varied * half_points / 2)
        watch = Watch.start(self.resign, watch_key, count) if self.resign.enabled else None
        first_players = None if self.game.is_go else states.current_player
        if config.opening_moves:
            states, moves = self._opened(opening_key, states, moves)
        return Lanes(states, first_players, watch, moves, previous)

    def _opened(self, key: Array, states: pgx.State, moves: Array) -> tuple[pgx.State, Array]:
        """Plays each new game's random moves, but none that would end it."""
        most, (length_key, moves_key) = self.config.opening_moves, jax.random.split(key)
        lengths = jax.random.randint(length_key, (len(moves),), 0, most + 1)

        def play(games: tuple[pgx.State, Array], key: Array) -> tuple[Any, None]:
            states, moves = games
            move = opening_move(self.game, key, states)
            after = self.game.step(states, move)
            goes_on = (states._step_count < lengths) & ~after.terminated & ~after.truncated
            return _where(goes_on, (after, _noted(moves, states, move)), games), None

        opened, _ = jax.lax.scan(play, (states, moves), jax.random.split(moves_key, most))
        return opened

    def _move(
        self,
        params: Params,
        threshold: Array | float,
        simulations: Array | None,
        may_stop: Array,
        carry: _Carry,
        key: Array,
    ) -> tuple[_Carry, tuple[Steps, Tally]]:
        lanes, memory = carry
        decide_key, restart_key = jax.random.split(key)
        states, signs, watch = lanes.states, self._signs(lanes), lanes.watch
        decision = self.player.decide(params, decide_key, states, memory, simulations)
        move = self._varied(jax.random.fold_in(key, _VARIETY), states, decision)
        after = self.game.step(states, move)
        reward, discount = outcome_of_move(states, after)

        resigns = jnp.zeros(len(signs), bool)
        if watch is not None:
            hopes = decision.value if decision.hope is None else decision.hope
            watch, resigns = watch.after(hopes, signs), ~watch.plays_on & (hopes < threshold)
            reward, discount = jnp.where(resigns, -1, reward), jnp.where(resigns, 0, discount)
        result, komi, score = Result(discount == 0, reward, None, None), None, None
        if self.game.is_go:
            final = jax.vmap(self.game.go.position)(after)
            owners = jax.vmap(ownership)(final.stones * result.known[:, None])
            if self.config.settled:
                # A network that has learned one opening by heart would call that settled.
                may_stop &= 2 * states._step_count >= self.game.go.size**2
                stops, guess = self._settled(key, decision.ownership, may_stop & ~result.known)
                owners = jnp.where(stops[:, None], guess * signs[:, None], owners)
                reward = jnp.where(stops, jnp.sign(owners.sum(-1) - final.komi) * signs, reward)
                resigns, discount = resigns | stops, jnp.where(stops, 0, discount)
            komi, score = final.komi, owners.sum(axis=-1) - final.komi
            if judges_territory(self.network, self.game):
                result = Result(discount == 0, reward, owners * signs[:, None], score * signs)
        ended, outcome, length = discount == 0, reward * signs, after._step_count - resigns
        inputs = encode(self.network, self.game, states)
        steps = new_steps(
            self.game, inputs, decision.policy, decision.value, discount, result, decision.ownership
        )

        moves = _noted(lanes.moves, states, move)
        played = PlayedGames(moves, length, outcome, komi, score, self._if_resigning(resigns))
        lanes = _where(
            ended,
            self._new_games(restart_key, moves, played),
            lanes.replace(states=after, watch=watch, moves=moves),
        )
        verdicts = None if watch is None else watch.verdicts(ended, outcome)
        wins, draws = ended * (outcome + 1) / 2, ended & (outcome == 0)
        tally = Tally(ended, ended * length, wins, draws, resigns, verdicts)
        memory = self.player.observe(decision.memory, jnp.where(ended, NO_MOVE, move))
        return (lanes, memory), (steps, tally)

    def _varied(self, key: Array, states: pgx.State, decision: Decision) -> Array:
        """Returns `[B]` the moves to play: the player's, but drawn from its policy at the start."""
        config = self.config
        if not config.sampled_moves:
            return decision.move
        drawn = jax.random.categorical(key, flattened(decision.policy, config.likeliest))
        return jnp.where(states._step_count < config.sampled_moves, drawn, decision.move)

    def _settled(self, key: Array, guess: Any, may_stop: Array) -> tuple[Array, Array]:
        """Returns `[G]` the games to stop, and `[G, P]` int8 owners whose mean is the `guess`."""
        stops = may_stop & (1 - jnp.abs(guess).mean(axis=-1) < self.config.settled)
        owners = jnp.floor(guess + jax.random.uniform(key, guess.shape)).clip(-1, 1)
        return stops, jnp.int8(owners)

    def _signs(self, lanes: Lanes) -> Array:
        """Returns `[G]` int8: 1 where the first player is to move, and -1 elsewhere."""
        if self.game.is_go:
            return jax.vmap(self.game.go.position)(lanes.states).sign
        return jnp.int8(jnp.where(lanes.states.current_player == lanes.first_players, 1, -1))

    def _if_resigning(self, value: Any) -> Any:
        return value if self.resign.enabled or self.config.settled else None


def flattened(policy: Array, likeliest: float) -> Array:
    """Returns logits of `[B, A]` policies, heated until no move is likelier than `likeliest`.

    A fixed temperature would not do, since self-play sharpens a policy without bound. Moves keep
    their order, and those that have no chance get none.
    """
    is_possible = policy > 0
    gaps = jnp.where(is_possible, jnp.log(policy / policy.max(axis=-1, keepdims=True)), 0)

    def sharpen(_: Array, power: Array) -> Array:
        # Newton's method from the uniform policy. The function is convex, so it never overshoots.
        weights = is_possible * jnp.exp(power * gaps)
        total, slope = (each.sum(axis=-1, keepdims=True) for each in (weights, -weights * gaps))
        return jnp.clip(power + jnp.log(total * likeliest) * total / (slope + 1e-20), 0, 1)

    power = jax.lax.fori_loop(0, _NEWTON_STEPS, sharpen, jnp.zeros((len(policy), 1)))
    return jnp.where(is_possible, power * gaps, -jnp.inf)


def _noted(moves: Array, states: pgx.State, move: Array) -> Array:
    """Returns the `[G, max_moves]` moves so far, with the `[G]` played in `states`."""
    return moves.at[jnp.arange(len(moves)), states._step_count].set(jnp.int16(move))


def _where(lanes: Array, chosen: Any, other: Any) -> Any:
    """Takes `chosen` in the `[G]` lanes that are true, and `other` in the rest."""
    return jax.tree.map(lambda a, b: jax.vmap(jnp.where)(lanes, a, b), chosen, other)

"""Who owns each point, which stones are dead or in seki, and whether anything is left to play."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array
from scipy import ndimage

from alphazero_jax.arena.dame import fill_dame
from alphazero_jax.config.flags import Flags
from alphazero_jax.errors import checks_arguments
from alphazero_jax.games.go.capturing import is_proved_alive, is_proved_dead
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.games.go.game import GoGame, as_go
from alphazero_jax.games.go.life import pass_alive_owners
from alphazero_jax.games.go.playouts import final_owners
from alphazero_jax.games.go.position import within_board
from alphazero_jax.games.go.record import GameRecord, result_text
from alphazero_jax.games.go.referee import Referee
from alphazero_jax.models.files import bundled_name, read_network
from alphazero_jax.models.isotropic import Isotropic
from alphazero_jax.models.model import Params
from alphazero_jax.models.towers import judges_territory
from alphazero_jax.search.evaluators import NetworkEvaluator

_PLAYOUTS_PER_COLOR = 16
_LEANING = 0.3
_SURE = 0.5
_BEYOND_DOUBT = 0.6
_MOST_EMPTY_POINTS = 9
_MOST_LOST_TO_DAME = 4
_LARGEST_DEAD_EYE = 6


@dataclasses.dataclass(frozen=True)
class Judgement:
    """Arrays are `[P]`, with 1 for Black and -1 for White.

    Attributes:
        stones: the position.
        owners: the expected final owner of each point.
        dead: the stones that would be captured.
        seki: the chains that live by sharing liberties, and those liberties.
    """

    stones: np.ndarray
    owners: np.ndarray
    dead: np.ndarray
    seki: np.ndarray

    @property
    def areas(self) -> np.ndarray:
        """The owners once the dead stones are off the board."""
        return areas(self.alive)

    @property
    def alive(self) -> np.ndarray:
        return np.where(self.dead, 0, self.stones)

    @property
    def territories(self) -> np.ndarray:
        """The owners of the empty points that Japanese rules count.

        Eyes in a seki are not among them, nor points that filling the dame would force one to fill.
        """
        stones = self.alive
        owners = self.closed_areas
        for sign in (1, -1):
            for group in _parts(_flooded(self.seki & (stones == sign), within=owners == sign)):
                eyes = group & (stones == 0)
                lives_alone = len(_parts(eyes)) > 1 or eyes.sum() > _LARGEST_DEAD_EYE
                owners = owners * (~group | lives_alone)
            while (forced := _last_liberties(stones, owners, sign)).any():
                stones = np.where(forced, sign, stones)
        return np.asarray(owners * (stones == 0))

    @property
    def closed_areas(self) -> np.ndarray:
        """`areas`, as if the gaps in each side's walls were closed. People leave them open."""
        owners = self.areas
        leaning = np.sign(self.owners) * (np.abs(self.owners) > _LEANING) * ~_grown(self.seki)
        expected = np.where(owners == 0, leaning, owners)
        for sign in (1, -1):
            is_inside = ~_grown(expected != sign)
            owners = np.where(is_inside, sign, owners)
        return owners

    @property
    def territory_lead(self) -> int:
        """Black's lead by territory, before komi, if both sides have played as many stones."""
        return int(self.territories.sum() + self.alive.sum())

    @property
    def has_dame(self) -> bool:
        return bool(((self.areas == 0) & ~_grown(self.seki)).any())

    @property
    def is_settled(self) -> bool:
        """Whether every point is surely somebody's, or part of a seki."""
        return bool(((self.areas * self.owners > _SURE) | _grown(self.seki)).all())


class Judge:
    """Proves what it can. Of the rest it asks a network and playouts, whose mistakes differ."""

    def __init__(self, size: int) -> None:
        network = read_network(
            str(bundled_name(f"go_{size}x{size}")), lambda stored, _: Flags(stored).build(Isotropic)
        )
        evaluator = NetworkEvaluator(network.config, GoGame(size=size))
        params = jax.device_put(network.params)
        self._owners = functools.partial(_owners, evaluator, params)
        self._fill_dame = functools.partial(fill_dame, evaluator, params)

    def __call__(self, stones: np.ndarray, komi: float) -> Judgement:
        proved = pass_alive_owners(stones)
        expected = self._owners(stones, within_board(komi, stones.size))
        return judgement_of(stones, np.where(proved != 0, proved, expected))

    def final_territory_lead(self, judgement: Judgement, komi: float, color: int) -> int:
        """Returns the `territory_lead` once the dame are filled, with `color` first.

        A large change is taken for the network's blunder, and the board is counted as it stands.
        """
        stones = judgement.stones
        standing = judgement.territory_lead
        free = ~_grown(judgement.seki)
        dame = free & (judgement.closed_areas == 0)
        if not dame.any():
            return standing
        usable_komi = within_board(komi, stones.size)
        filled = jax.device_get(self._fill_dame(stones, usable_komi, color, dame, free))
        earlier = np.where(filled.stones == stones, judgement.owners, filled.owners)
        final = judgement_of(filled.stones, (earlier + filled.owners) / 2)
        lead = final.territory_lead - int(filled.surplus)
        return lead if abs(lead - standing) <= _MOST_LOST_TO_DAME else standing


judge_of = functools.cache(Judge)


@checks_arguments
def expected_owners(
    evaluator: NetworkEvaluator, params: Params, key: Array, states: pgx.State, playouts: int = 128
) -> Array:
    """Returns `[B, P]` the expected final owner of each point: 1 for the mover, -1 for the other.

    That is the network's ownership head if it has one, and else the mean of random `playouts`.
    """
    go = as_go(evaluator.game)
    if judges_territory(evaluator.config, evaluator.game):
        return jnp.asarray(evaluator(params, key, states).ownership)
    copies = jax.tree.map(lambda f: jnp.repeat(f, playouts, axis=0), go.positions(states))
    owners = final_owners(copies, key, go.max_moves)
    return owners.reshape(-1, playouts, go.size**2).mean(axis=1)


def judged(record: GameRecord, stones: np.ndarray) -> GameRecord:
    """Returns a game that ended with `[P]` stones, counted without those that are dead."""
    dead = judge_of(record.size)(stones, record.komi or 0.0).dead
    return without_dead(record, stones, dead, "Judged dead")


def without_dead(
    record: GameRecord, stones: np.ndarray, dead: np.ndarray, reason: str
) -> GameRecord:
    """Returns the record counted without the `[P]` dead stones.

    Its comment lists them after the `reason`.
    """
    names = " ".join(to_vertex(int(point), record.size) for point in np.flatnonzero(dead))
    comment = f"{record.comment} {reason}: {names or 'no stone'}.".strip()
    result = result_text(int(areas(np.where(dead, 0, stones)).sum()) - (record.komi or 0.0))
    return dataclasses.replace(record, result=result, comment=comment)


def judgement_of(stones: np.ndarray, owners: np.ndarray) -> Judgement:
    """Returns the dead stones and the sekis of a board, from `[P]` expected owners.

    A chain is dead if the opponent is expected to own it, unless a seki or a proof says no.
    """
    dead = np.zeros(stones.shape, bool)
    for sign in (1, -1):
        for chain in _parts(stones == sign):
            dead |= chain & (sign * owners[chain].mean() < 0)
    dead &= ~_seki(stones, needs_proof=True)
    open_seki = _open_seki(stones, dead, attacker=1) | _open_seki(stones, dead, attacker=-1)
    dead = _read_out(stones, owners, dead & ~open_seki)
    seki = _seki(np.where(dead, 0, stones), needs_proof=False)
    return Judgement(stones, owners, dead, seki | open_seki)


def areas(stones: np.ndarray) -> np.ndarray:
    """Returns `[P]` each point's owner by Tromp-Taylor counting, without the device."""
    black, white = (_flooded(stones == sign, within=stones != -sign) for sign in (1, -1))
    return np.asarray(black.astype(np.int8) - white)


def _read_out(stones: np.ndarray, owners: np.ndarray, presumed_dead: np.ndarray) -> np.ndarray:
    """Returns the dead stones, once the dead and doubtful chains in small regions are read out."""
    placed = [(int(stones[point] < 0), point) for point in np.flatnonzero(stones).tolist()]
    board = Referee(math.isqrt(stones.size), placed)
    dead = presumed_dead.copy()
    chains = _parts(stones > 0) + _parts(stones < 0)
    for chain in sorted(chains, key=np.count_nonzero, reverse=True):
        target = int(chain.argmax())
        sign = int(stones[target])
        if not -1 < sign * owners[chain].mean() < _BEYOND_DOUBT:
            continue
        walls = (stones == -sign) & ~dead
        region = _battlefield(stones, chain, walls)
        if np.count_nonzero(region & (stones == 0)) > _MOST_EMPTY_POINTS:
            continue
        question = board, int(sign < 0), target, np.flatnonzero(region).tolist()
        if dead[target]:
            dead[chain] = not is_proved_alive(*question)
        elif (-sign * owners[_grown(region) & walls] > _SURE).all():
            dead[chain] = is_proved_dead(*question)
    return dead


def _battlefield(stones: np.ndarray, chain: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """Returns all within the walls around a chain, and any wall that could be captured."""
    inside = _flooded(chain, within=~walls)
    region = inside.copy()
    for wall in _parts(_flooded(_grown(inside) & walls, within=walls)):
        outer_liberties = _grown(wall) & (stones == 0) & ~inside
        if np.count_nonzero(outer_liberties) <= 1:
            region |= outer_liberties
            if np.count_nonzero(wall) <= _LARGEST_DEAD_EYE:  # A larger capture settles the matter.
                region |= wall
    return region


def _seki(stones: np.ndarray, *, needs_proof: bool) -> np.ndarray:
    """Returns the neutral points that neither side can fill without self-atari, and their chains.

    With `needs_proof`, no other point is filled first, and no sacrifice may be a killing shape.
    """
    board = stones.copy()
    neutral = [] if needs_proof else np.flatnonzero(areas(stones) == 0).tolist()
    for point in neutral:
        board[point] = next((s for s in (1, -1) if not _in_self_atari(board, point, s).any()), 0)
    found = np.zeros(stones.shape, bool)
    for point in np.flatnonzero((board == 0) & _grown(board > 0) & _grown(board < 0)).tolist():
        lost = [_in_self_atari(board, point, sign) for sign in (1, -1)]
        if all(chain.sum() > 1 and (not needs_proof or _leaves_life(chain)) for chain in lost):
            found |= lost[0] | lost[1]
    return found


def _open_seki(stones: np.ndarray, dead: np.ndarray, attacker: int) -> np.ndarray:
    """Returns what is a seki once the attacker's living chains have filled the liberties outside.

    With those still open, the defender could capture first. So a chain inside lives only if that
    would leave the defender a dead shape.
    """
    board = stones.copy()
    living = (stones == attacker) & ~dead
    outside = (stones == 0) & _grown(living) & _grown(stones == -attacker)
    for point in np.flatnonzero(outside).tolist():
        is_dame = not any(_in_self_atari(board, point, sign).any() for sign in (1, -1))
        board[point] = attacker * is_dame
    found = np.zeros(stones.shape, bool)
    for seki in _parts(_seki(board, needs_proof=True)):
        if not any(map(_leaves_life, _parts(seki & (board == attacker)))):
            found |= seki & (board == stones)
    return found


def _last_liberties(stones: np.ndarray, owners: np.ndarray, sign: int) -> np.ndarray:
    """Returns where one side must connect a chain that has no other liberty but dame."""
    found = np.zeros(stones.shape, bool)
    own = (stones == sign) & (owners == sign)
    for chain in _parts(own):
        liberties = _grown(chain) & (stones == 0) & (owners == sign)
        found |= liberties & (liberties.sum() == 1 and (_grown(liberties) & own & ~chain).any())
    return found


def _in_self_atari(stones: np.ndarray, point: int, sign: int) -> np.ndarray:
    """Returns the chain that a stone there would leave in atari, or no points."""
    stone = np.arange(stones.size) == point
    empty = (stones == 0) & ~stone
    chain = _flooded(stone, within=stones == sign)
    attacked = _parts(_flooded(_grown(stone) & (stones == -sign), within=stones == -sign))
    captures = any(not (_grown(other) & empty).any() for other in attacked)
    return chain & (not captures and (_grown(chain) & empty).sum() <= 1)


def _leaves_life(captured: np.ndarray) -> bool:
    """Returns whether the eye that capturing this chain makes has no vital point."""
    points = np.flatnonzero(captured).tolist()
    reach = max((_grown(np.arange(captured.size) == p) & captured).sum() for p in points)
    has_square = ndimage.binary_erosion(_square(captured), np.ones((2, 2))).any()
    return bool(len(points) > _LARGEST_DEAD_EYE or reach + has_square < len(points))


def _square(points: np.ndarray) -> np.ndarray:
    return points.reshape(math.isqrt(points.size), -1)


def _grown(points: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.binary_dilation(_square(points))).reshape(-1)


def _flooded(points: np.ndarray, within: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.binary_propagation(_square(points), mask=_square(within))).reshape(-1)


def _parts(points: np.ndarray) -> list[np.ndarray]:
    labels, count = ndimage.label(_square(points))
    return [labels.reshape(-1) == label for label in range(1, count + 1)]


@functools.partial(jax.jit, static_argnums=0)
def _owners(evaluator: NetworkEvaluator, params: Params, stones: Array, komi: Array) -> Array:
    """Returns `[P]` for Black, as a mean over either colour to move."""
    env = as_go(evaluator.game).bitset
    key = jax.random.key(0)
    colors = np.arange(2)
    position = env.with_stones(env.with_komi(env.init(key), komi), stones)
    states = jax.vmap(lambda color: env.with_turn(position, color))(colors)
    seen = expected_owners(evaluator, params, key, states)
    by_network = (seen[0] - seen[1]) / 2
    repeated = np.repeat(colors, _PLAYOUTS_PER_COLOR)
    starts = jax.tree.map(lambda field: field[repeated], jax.vmap(env.position)(states))
    by_playouts = (final_owners(starts, key, env.max_moves) * starts.sign[:, None]).mean(axis=0)
    return (by_network + by_playouts) / 2

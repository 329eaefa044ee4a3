"""Checks the moves of a record on the host, on any size and without compiling anything.

A set of points is one Python integer, with a spare bit after each row.
"""

from collections.abc import Iterable


class Referee:
    """A board under simple ko, on which either colour may move. Colours are 0 and 1."""

    def __init__(self, size: int, setup: Iterable[tuple[int, int]]) -> None:
        """Raises `ValueError` if one of the `setup` pairs of colour and point has no liberty."""
        self._size = size
        self._stride = size + 1
        self._board = sum((1 << size) - 1 << row * self._stride for row in range(size))
        self._stones = [0, 0]
        self._ko = (0, 0)
        placed = [(color, 1 << point + point // size) for color, point in setup]
        for color, stone in placed:
            self._stones[color] |= stone
        empty = self._board & ~(self._stones[0] | self._stones[1])
        if any(self._smothered(stone, self._stones[color], empty) for color, stone in placed):
            raise ValueError("a set-up stone has no liberty")

    @property
    def position(self) -> tuple[int, int]:
        """Each colour's stones as one number, for comparing positions."""
        return self._stones[0], self._stones[1]

    @property
    def ko(self) -> tuple[int, int] | None:
        """What the next move may not be, for comparing positions."""
        return self._ko if self._ko[1] else None

    @property
    def pass_move(self) -> int:
        return self._size**2

    def liberties(self, color: int, point: int) -> int:
        """Returns those of the chain of `color` at a point, and 0 if there is none."""
        own = self._stones[color]
        chain = own & 1 << point + point // self._size
        while more := self._beside(chain) & own & ~chain:
            chain |= more
        return (self._beside(chain) & self._board & ~(own | self._stones[1 - color])).bit_count()

    def stones(self) -> list[int]:
        """Returns each point's stone: 1 for Black, -1 for White and 0 for none."""
        bits = (point + point // self._size for point in range(self._size**2))
        return [(self._stones[0] >> bit & 1) - (self._stones[1] >> bit & 1) for bit in bits]

    def play(self, color: int, move: int, *, suicide: bool = False) -> None:
        """Raises `ValueError` with the reason if the move is illegal.

        With `suicide`, a chain of several stones may take its own last liberty.
        """
        size = self._size
        ko = self._ko
        self._ko = (0, 0)
        if move == size * size:
            return
        stone, own, opposing = 1 << move + move // size, *self._stones[:: 1 - 2 * color]
        if stone & (own | opposing):
            raise ValueError("is on an occupied point")
        if (color, stone) == ko:
            raise ValueError("retakes a ko at once")
        own |= stone
        empty = self._board & ~(own | opposing)
        around = self._beside(stone)
        captured = 0
        attacked = around & opposing
        while attacked:
            captured |= self._smothered(attacked & -attacked, opposing, empty)
            attacked &= attacked - 1
        if not captured and (lost := self._smothered(stone, own, empty)):
            if not suicide or lost == stone:
                raise ValueError("is suicide")
            own ^= lost
        if captured.bit_count() == 1 and not around & (own | empty):
            self._ko = 1 - color, captured
        self._stones = [own, opposing ^ captured][:: 1 - 2 * color]  # A copy keeps the old list.

    def _smothered(self, chain: int, stones: int, empty: int) -> int:
        """Returns the whole chain of a stone if it has no liberty, and else 0."""
        while not (around := self._beside(chain)) & empty:
            if not around & stones & ~chain:
                return chain
            chain |= around & stones
        return 0

    def _beside(self, points: int) -> int:
        return points << 1 | points >> 1 | points << self._stride | points >> self._stride

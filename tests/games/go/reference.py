"""AlphaGo's planes in plain Python. A board maps (row, column) to 1 or -1."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Plain:
    size: int
    stones: dict
    mover: int = 1
    ko: tuple | None = None

    def around(self, point, steps=((-1, 0), (1, 0), (0, -1), (0, 1))):
        moved = ((point[0] + y, point[1] + x) for y, x in steps)
        return [p for p in moved if 0 <= p[0] < self.size and 0 <= p[1] < self.size]

    def chain(self, point):
        """Returns its stones and its liberties."""
        stones, liberties, waiting = {point}, set(), [point]
        while waiting:
            for other in self.around(waiting.pop()):
                if other not in self.stones:
                    liberties.add(other)
                elif self.stones[other] == self.stones[point] and other not in stones:
                    stones.add(other)
                    waiting.append(other)
        return stones, liberties

    def play(self, point):
        """Returns None for an illegal move."""
        if point in self.stones or point == self.ko:
            return None
        placed = Plain(self.size, self.stones | {point: self.mover})
        rivals = (placed.chain(p) for p in self.around(point) if self.stones.get(p) == -self.mover)
        taken = {stone for stones, liberties in rivals if not liberties for stone in stones}
        after = Plain(
            self.size, {p: s for p, s in placed.stones.items() if p not in taken}, -self.mover
        )
        stones, liberties = after.chain(point)
        is_ko = len(taken) == len(stones) == len(liberties) == 1
        return dataclasses.replace(after, ko=min(taken) if is_ko else None) if liberties else None

    def escapes(self, prey, depth=0):
        """The mover's chain at `prey` is in atari. Yields the moves that save it."""
        stones, moves = self.chain(prey)
        for hunter in {
            p for s in stones for p in self.around(s) if self.stones.get(p) == -self.mover
        }:
            last = self.chain(hunter)[1]
            moves = moves | last if len(last) == 1 else moves
        for move in moves:
            if (after := self.play(move)) and not any(after.captures(prey, depth + 1)):
                yield move

    def captures(self, prey, depth=0):
        """Yields the mover's moves that catch the chain at `prey`."""
        liberties = self.chain(prey)[1]
        for move in liberties if len(liberties) < 3 and depth < 8 * self.size else ():
            after = self.play(move)
            if after and (prey not in after.stones or not any(after.escapes(prey, depth + 1))):
                yield move

    def is_eye(self, point):
        corners = self.around(point, ((-1, -1), (-1, 1), (1, -1), (1, 1)))
        spoilers = sum(self.stones.get(corner) == -self.mover for corner in corners)
        is_surrounded = all(self.stones.get(p) == self.mover for p in self.around(point))
        return is_surrounded and spoilers <= (len(corners) == 4)

    def planes(self, ages):
        planes, seen = np.zeros((self.size, self.size, 49), bool), set()

        def count(point, first, number):
            if number:
                planes[point][first + min(number, 8) - 1] = True

        planes[..., 3], planes[..., 48] = True, self.mover == 1
        for point in np.ndindex(self.size, self.size):
            planes[point][{self.mover: 0, -self.mover: 1, None: 2}[self.stones.get(point)]] = True
            if point in self.stones:
                stones, liberties = self.chain(point)
                count(point, 4, ages.get(point, 8))
                count(point, 12, len(liberties))
                is_own = self.stones[point] == self.mover
                if point not in seen and len(liberties) == (1 if is_own else 2):
                    for move in self.escapes(point) if is_own else self.captures(point):
                        planes[move][44 + is_own] = True
                seen |= stones
            elif after := self.play(point):
                stones, liberties = after.chain(point)
                count(point, 20, len(self.stones) + 1 - len(after.stones))
                count(point, 28, len(stones) * (len(liberties) == 1))
                count(point, 36, len(liberties))
                planes[point][46] = not self.is_eye(point)
        return planes


def planes_after(record, number):
    board, ages = board_after(record, number)
    return board.planes(ages)


def board_after(record, number):
    """Returns the board before a game's move, counted from 0, and the ages of its stones."""
    size, ages = record.size, {}
    sides = (1, record.black_stones), (-1, record.white_stones)
    board = Plain(size, {divmod(point, size): sign for sign, points in sides for point in points})
    for index in range(number + 1):
        mover = 1 if record.colors[index] == "B" else -1
        board = board if board.mover == mover else Plain(size, board.stones, mover)
        if index < number:
            point = divmod(record.moves[index], size)
            board = Plain(size, board.stones, -mover) if point[0] == size else board.play(point)
            ages[point] = number - index
    return board, ages

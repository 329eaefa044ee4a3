"""The later searches in plain Python, on the tic-tac-toe and the fake network of `reference`."""

import collections
import dataclasses
import math

from scipy import optimize, stats

from tests.search import reference
from tests.search.reference import play, result

Edge = collections.namedtuple("Edge", "q weight squares variance low high")
UNTRIED = Edge(0, 0, 0, 0, -1, 1)


class Node(reference.Node):
    """`mean` is for its mover. A child is a `Node`, or the mover's reward if the game ends."""

    def __init__(self, board, uncertainty=False, move=-1, before=-1):
        super().__init__(board)
        self.own = 0.25 / (0.3 * (1 - self.raw**2) + 0.25 / 8) if uncertainty else 1
        self.mean, self.weight, self.squares, self.variance = self.raw, self.own, self.own**2, 0
        self.low, self.high, self.end_weight = -1, 1, 8 if uncertainty else 1
        self.move, self.bucket, self.error = move, (board.count(0) % 2, move, before), (0, 0)

    def edge(self, move):
        child, visits = self.children.get(move), self.visits[move]
        if not visits:
            return UNTRIED
        if not isinstance(child, Node):
            return Edge(
                child, visits * self.end_weight, visits * self.end_weight**2, 0, child, child
            )
        share = visits / (1 + sum(child.visits))
        sums = share * child.weight, share * child.squares
        return Edge(-child.mean, *sums, child.variance, -child.high, -child.low)


def weighted_mean(node, raw, edges):
    total = node.own * raw + sum(edge.weight * edge.q for edge in edges.values())
    return total / (node.own + sum(edge.weight for edge in edges.values()))


def pruned_mean(node, raw, edges):
    tried, kept = {move: edge for move, edge in edges.items() if edge.weight}, {}
    for move, edge in tried.items():
        kept[move] = edge.weight
        if likelier := [other for other in tried if node.prior[other] > node.prior[move]]:
            weight = sum(tried[other].weight for other in likelier)
            gap = sum(tried[other].weight * tried[other].q for other in likelier) / weight - edge.q
            fair = weight * node.prior[move] / sum(node.prior[other] for other in likelier)
            if gap > 0 and edge.weight > 2 * fair:
                kept[move] -= (edge.weight - 2 * fair) * (1 - math.exp(-gap / 0.15))
    if not tried:
        return raw
    total, shares = sum(kept.values()), {}
    mean = sum(kept[move] * tried[move].q for move in tried) / total
    for move, edge in tried.items():
        deviation = (1.5 * math.sqrt(kept[move])) ** -0.5
        shares[move] = kept[move] * (stats.t.cdf((edge.q - mean) / deviation, 3) + 1e-4) ** 0.25
    scale = total / sum(shares.values())
    return weighted_mean(node, raw, {m: tried[m]._replace(weight=scale * shares[m]) for m in tried})


@dataclasses.dataclass
class Searcher:
    """`scores(node, edges, prior)` ranks the moves of `prior`, and `backup` is as above."""

    scores: object
    backup: object = weighted_mean
    solver: bool = False
    graph: bool = False
    uncertainty: bool = False
    value_bias: bool = False

    def run(self, board, simulations):
        self.nodes = [root := Node(board, self.uncertainty)]
        for move in root.prior if self.solver else ():
            if result(play(board, move)) is not None:
                root.children[move], root.visits[move] = self._child(root, move), 1
        for _ in range(simulations):
            self._simulate(root)
        return root

    def _simulate(self, node):
        edges = {move: node.edge(move) for move in node.prior}
        moves = list(edges)
        if self.solver:
            unsolved = [move for move in edges if edges[move].low < edges[move].high]
            moves = self._open(edges) or unsolved or moves
        prior = {move: node.prior[move] / sum(map(node.prior.get, moves)) for move in moves}
        scores = self.scores(node, edges, prior)
        move = max(moves, key=lambda move: (scores[move], prior[move]))
        if isinstance(node.children.get(move), Node):
            self._simulate(node.children[move])
        else:
            node.children[move] = self._child(node, move)
        node.visits[move] += 1
        self._recompute(node)

    def _child(self, node, move):
        board = play(node.board, move)
        if result(board) is not None:
            return -result(board)
        known = [each for each in self.nodes if self.graph and each.board == board]
        if not known:
            self.nodes.append(Node(board, self.uncertainty, move, node.move))
            self._recompute(self.nodes[-1])
        return (known or self.nodes)[-1]

    def _open(self, edges):
        return [move for move in edges if edges[move].high > max(e.low for e in edges.values())]

    def _recompute(self, node):
        edges, raw = {move: node.edge(move) for move in node.prior}, node.raw
        below = sum(edge.weight for edge in edges.values())
        node.weight = node.own + below
        node.squares = node.own**2 + sum(edge.squares for edge in edges.values())
        if self.value_bias:
            if below:
                mean = sum(edge.weight * edge.q for edge in edges.values()) / below
                node.error = (mean - raw) * below**0.85, below**0.85
            alike = [each.error for each in self.nodes if each.bucket == node.bucket]
            error, weight = map(sum, zip(*alike, strict=True))
            raw += 0.45 * error / weight if weight else 0
        if self.solver:
            node.low, node.high = (max(edge[n] for edge in edges.values()) for n in (4, 5))
            kept = self._open(edges) or [move for move in edges if edges[move].low == node.low]
            edges = {move: edges[move] for move in kept}
        mean = weighted_mean(node, raw, edges)
        gaps = {m: e._replace(q=e.variance + (e.q - mean) ** 2) for m, e in edges.items()}
        node.variance = weighted_mean(node, (raw - mean) ** 2, gaps) * (node.low < node.high)
        node.mean = self.backup(node, raw, edges)
        if self.solver:
            node.mean = min(max(node.mean, node.low), node.high)


def puct(node, edges, prior, c=1.25):
    root = math.sqrt(sum(edge.weight for edge in edges.values()))
    return {m: edges[m].q + c * prior[m] * root / (1 + edges[m].weight) for m in prior}


def dynamic_puct(node, edges, prior):
    """As KataGo's source has it, from the mean square."""
    deviation, below = 0.4, node.weight - node.own
    if node.weight > 1:
        squares = (node.mean**2 + 0.4**2) * 2 + (node.variance + node.mean**2) * node.weight
        deviation = math.sqrt(squares / (2 + node.weight - 1) - node.mean**2)
    c = (1.25 + 0.45 * math.log((below + 500) / 500)) * (1 + 0.85 * (deviation / 0.4 - 1))
    return puct(node, edges, prior, c)


def lower_bound(edge):
    extra = edge.weight / (edge.weight**2 / edge.squares) ** 3
    square = edge.variance + edge.q**2
    square = (square * edge.weight + (square + 1) * extra) / (edge.weight + extra)
    samples = (edge.weight + extra) ** 2 / (edge.squares + extra**2)
    return edge.q - 5 * math.sqrt((square - edge.q**2) / samples)


def puct_v(node, edges, prior):
    known = [node.mean, *(edge.q for edge in edges.values() if edge.weight)]
    low, span, n = min(known), max(max(known) - min(known), 1e-8), 1 + sum(node.visits)
    return {
        move: (edge.q - low) / span * bool(edge.weight)
        + prior[move] * math.sqrt(2 * min(edge.variance / span**2, 0.25) * n) / (1 + edge.weight)
        + 3 * prior[move] * math.log(n) / (1 + edge.weight)
        for move, edge in edges.items()
    }


def thompson_means(node, edges, prior):
    gaps = {move: math.log(prior[move] / max(prior.values())) for move in prior}
    return {
        m: (node.mean + 0.3 * gaps[m] + e.weight * e.q) / (1 + e.weight) for m, e in edges.items()
    }


def regularized(prior, q, weight):
    """By a root finder of SciPy's."""
    pulls = {move: weight * p / sum(prior.values()) for move, p in prior.items()}
    low, high = max(q[m] + pulls[m] for m in pulls), max(q[m] for m in pulls) + weight

    def excess(alpha):
        return sum(pulls[move] / (alpha - q[move]) for move in pulls) - 1

    alpha = optimize.brentq(excess, low - min(pulls.values()) / 2, high + 1e-9, xtol=1e-15)
    return {move: pulls[move] / (alpha - q[move]) for move in pulls}


def soft_value(node, raw, edges, tau=0.1):
    terms = (
        math.exp(e.q / tau) if e.weight else node.prior[m] * math.exp(raw / tau)
        for m, e in edges.items()
    )
    return tau * math.log(sum(terms))


def rmcts_value(node, raw, edges):
    tried = {move: edge for move, edge in edges.items() if edge.weight}
    if not (count := sum(edge.weight for edge in tried.values())):
        return raw
    q = {move: edge.q for move, edge in tried.items()}
    policy = regularized({move: node.prior[move] for move in tried}, q, count**-0.5)
    return (raw + count * sum(policy[move] * q[move] for move in tried)) / (1 + count)


def revalued(tree, row, board, backup, index=0):
    """Returns the plain tree that has the visits of one of ours, with values of its own."""
    node = Node(board)
    node.visits = tree.children_visits[row, index].tolist()
    for move in (move for move, visits in enumerate(node.visits) if visits):
        after, child = play(board, move), tree.children_index[row, index, move]
        is_over = result(after) is not None
        node.children[move] = (
            -result(after) if is_over else revalued(tree, row, after, backup, child)
        )
    Searcher(None, backup)._recompute(node)
    return node

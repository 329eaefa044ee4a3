"""A review as a self-contained page, and as an SGF file with comments."""

from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.engine.goban import usual_komi
from alphazero_jax.engine.reviews import Review
from alphazero_jax.engine.scoring import rules_of
from alphazero_jax.games.go.coordinates import COLUMNS, to_vertex
from alphazero_jax.games.go.record import GameRecord, write_move
from alphazero_jax.records.sgf.reader import read_sgf
from alphazero_jax.reports.html import is_page, page

_SIDES = {"B": "Black", "W": "White"}


def is_review_page(content: bytes) -> bool:
    return is_page(content, r".* \(Black\) against .* \(White\)")


def is_review_of(record: GameRecord, content: bytes) -> bool:
    """Returns whether a file is our unedited review of this game or of its earlier moves.

    An editor that saves it adds its name in `AP`.
    """
    old = next(read_sgf(content, "")).record
    is_ours = b"C[Black's win rate: " in content and b"AP[" not in content
    return bool(is_ours and old and old.moves == record.moves[: len(old.moves)])


def review_page(review: Review) -> str:
    record = review.record
    names = (record.black or "Black", record.white or "White")
    komi = f"unknown, taken as {usual_komi(record)}" if record.komi is None else f"{record.komi:g}"
    rules, is_named = rules_of(record)
    counted = rules.name if is_named else f"unknown, taken as {rules.name}"
    facts = f"Result {record.result or 'unknown'}. Komi {komi}. Rules {counted}."
    if record.handicap:
        facts += f" Handicap {record.handicap}."
    done = len(review.positions) - 1
    facts += f" Reviewed by {review.player}"
    facts += (
        f", only up to move {done} of {len(record.moves)}." if done < len(record.moves) else "."
    )
    numbers = {
        "size": record.size,
        "columns": COLUMNS,
        "moves": record.moves[:done],
        "losses": [round(loss, 3) for loss in review.losses],
        "points": [round(loss, 1) for loss in review.points_lost],
        "noise": [round(noise, 1) for noise in review.noise],
        "mistakes": review.mistakes,
        "positions": [
            {
                "color": position.color,
                "stones": "".join(".BW"[stone] for stone in position.stones),
                "owners": [round(10 * float(owner)) for owner in position.owners],
                "black": round(position.black_win_rate, 3),
                "lead": round(position.black_lead, 1),
                "candidates": list(map(_numbers, position.candidates)),
            }
            for position in review.positions
        ],
    }
    title = f"{names[0]} (Black) against {names[1]} (White)"
    return page("review", title, facts=f"{facts} {record.comment}", numbers=numbers)


def _numbers(move: Candidate) -> dict[str, object]:
    found = {"line": move.variation, "visits": move.visits, "rate": round(move.win_rate, 3)}
    return found | {"lead": move.lead and round(move.lead, 1)}


def review_sgf(review: Review) -> bytes:
    """Returns the reviewed game as SGF.

    Each mistake is marked as bad, and the better line is a variation beside it.
    """
    game = review.record.as_sgfmill()
    size = review.record.size
    if not review.record.rules:
        game.get_root().unset("RU")
    nodes = game.get_main_sequence()
    losses = review.points_lost
    mistakes = review.mistakes
    for node, position in zip(nodes, review.positions, strict=False):
        rate = position.black_win_rate
        lead = position.black_lead
        node.set("C", f"Black's win rate: {rate:.0%}\nBlack's lead: {lead:+.1f}")
    for index in mistakes:
        node = nodes[index]
        before = review.positions[index]
        best = before.candidates[0]
        side = _SIDES[before.color]
        remark = f"{side} lost {losses[index]:.1f} points; {to_vertex(best.move, size)} was better."
        nodes[index + 1].add_comment_text(remark)
        nodes[index + 1].set("BM", 1)
        for number, move in enumerate(best.variation):
            node = node.new_child()
            write_move(node, "BW"[("BW".index(before.color) + number) % 2], move)
            if number == 0:
                node.set("C", f"{side}'s win rate: {best.win_rate:.0%}")
    return bytes(game.serialise(wrap=None))

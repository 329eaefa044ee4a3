"""Puts flags or keys into a player: into its search, and that one's rule, loop and extensions."""

from collections.abc import Collection, Mapping
from typing import Any

from alphazero_jax.config.choices import chosen_class, listed_classes, name_of
from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import Setting, arguments_of, describe
from alphazero_jax.papers.catalogue import BACKUPS, RULES
from alphazero_jax.search.backups import Backup
from alphazero_jax.search.extension import Extension
from alphazero_jax.search.loops import TreeLoop
from alphazero_jax.search.players import Player, Wrapper
from alphazero_jax.search.rules.rule import Rule
from alphazero_jax.search.score import ScoreObjective, ScoreUtility
from alphazero_jax.search.search import LOOPS, Search

_OBJECTIVE = Setting("Play for the result, or in Go for the score.", choices=("result", "score"))
_UTILITY = Setting("In Go, add a bounded term in the lead to each result.", kind=bool)
_EXTENSIONS = Setting("More extensions, as FILE.py:CLASS with commas between them.")
_WITHOUT_A_TREE = "simulations", "seconds", "leaves"


def for_self_play(player: Player, flags: Flags, unread: Collection[str]) -> Player:
    """Returns a recipe's player under the flags, with the noise that its rule needs.

    A recipe's values are for its own rule. Any other brings its own, noise included.
    """
    prefix = f"{player.flag_group}."
    if isinstance(player, Wrapper):
        return flags.apply(player, prefix, inner=for_self_play(player.inner, flags, unread))
    if not isinstance(player, Search):
        flags.explain(["search."], f"is for a search, and {type(player).__name__} has none")
        return flags.apply(player, prefix)

    start = arguments_of(player)
    usual = type(player.rule)
    cls = chosen_class(flags, prefix + "rule", RULES, Rule, name_of(usual, RULES)) or usual
    rule_start = arguments_of(player.rule)
    if not issubclass(cls, usual):
        rule_start = {}
        start["temperature"] = None
    for name, value in cls.self_play_noise.items():
        if rule_start.get(name) is None:
            rule_start[name] = value
    if start["temperature"] is None:
        start["temperature"] = cls.self_play_temperature
    start["rule"] = flags.build(cls, prefix, start=rule_start)
    return build_search(type(player), flags, prefix, start, unread)


def with_keys(player: Player, keys: Flags, unread: Collection[str]) -> Player:
    """Returns a player under the keys of its text."""
    if isinstance(player, Wrapper):
        return keys.apply(player, inner=with_keys(player.inner, keys, unread))
    if not isinstance(player, Search):
        return keys.apply(player)
    start = arguments_of(player) | {"rule": keys.apply(player.rule)}
    return build_search(type(player), keys, "", start, unread)


def build_search(
    cls: type[Search], flags: Flags, prefix: str, start: Mapping[str, Any], unread: Collection[str]
) -> Search:
    """Returns a search under the flags.

    Args:
        cls: `Search` or a subclass.
        flags: a run's flags, or a player's keys.
        prefix: stands before each of their names.
        start: the arguments that it has without them. The `rule` among those has had its flags.
        unread: the settings that would mean nothing, of which `objective` may be one.
    """
    rule = start["rule"]
    reset = {*unread, *describe(type(rule))}  # A key that the rule has too is the rule's.
    parts: dict[str, Any] = {"loop": Search.loop, "backup": None}
    if rule.grows_tree:
        loop = _part(flags, prefix, "loop", LOOPS, TreeLoop, start.get("loop", Search.loop))
        backup = _part(flags, prefix, "backup", BACKUPS, Backup, start.get("backup"))
        parts = {"loop": loop, "backup": backup}
        for name in (rule.loop or loop).unread:
            flags.explain([prefix + name], f"has no use in the loop of {type(rule).__name__}")
            reset.add(name)
    else:
        reset |= {*describe(Search), "score_utility"} - {*_WITHOUT_A_TREE}
    parts["extensions"] = _extensions(flags, prefix, start.get("extensions", ()), reset)
    return flags.build(cls, prefix, start=start, reset=reset, **parts)


def _part(
    flags: Flags, prefix: str, field: str, ours: Mapping[str, type], base: type, current: Any
) -> Any:
    """Returns the loop or the backup. A search without one of its own has it as `auto`."""
    name = name_of(type(current), ours) if current else "auto"
    if field == "backup" and flags.get(prefix + field) == "auto":
        current = None
        name = "auto"
    if cls := chosen_class(flags, prefix + field, ours, base, name):
        return flags.build(cls, prefix)
    return current and flags.apply(current, prefix)


def _extensions(
    flags: Flags, prefix: str, current: Collection[Extension], unread: Collection[str]
) -> list[Extension]:
    """Returns a search's extensions as the flags change them.

    Two of ours are switched by flags of their own, and come first.
    """
    switched = ScoreObjective(), ScoreUtility()
    others = [flags.apply(each, prefix) for each in current if each not in switched]
    names = flags.read_if_set(prefix + "extensions", _EXTENSIONS)
    others += [
        flags.build(cls, prefix)
        for cls in listed_classes(flags, prefix + "extensions", names, Extension)
    ]

    objective = "score" if ScoreObjective() in current else "result"
    if (
        "objective" not in unread
        and flags.read(prefix + "objective", _OBJECTIVE, objective) == "score"
    ):
        flags.explain([prefix + "score_utility"], f"needs {prefix}objective=result")
        return [ScoreObjective(), *others]
    if not all(each.plays_the_game for each in others):
        flags.explain([prefix + "score_utility"], "needs the real game inside the tree")
    elif "score_utility" not in unread:
        has_utility = flags.read(prefix + "score_utility", _UTILITY, ScoreUtility() in current)
        return [ScoreUtility(), *others] if has_utility else others
    return others

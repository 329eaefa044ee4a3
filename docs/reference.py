"""Writes `docs/reference/` from the code. With `--check`, it only says whether that is current."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

import alphazero_jax as az
from alphazero_jax.cli.main import COMMANDS
from alphazero_jax.cli.options import help_of
from alphazero_jax.config.settings import Setting, describe
from alphazero_jax.papers.catalogue import ARCHITECTURES, PLAYERS, RECIPES, RULES
from alphazero_jax.recipes.players import build_player
from alphazero_jax.recipes.runs import make_run
from alphazero_jax.training.method import SCALES

FOLDER = Path(__file__).with_name("reference")
_GENERATED = "This page is generated from the code by `make docs`."
# The members that are public, of the classes that also have others. Any other class shows all.
_MEMBERS = {
    "Flags": "get apply",
    "Game": "name num_actions symmetries is_go has_symmetries start step outcome "
    "after move_name parse_move",
    "Model": "init encode considered_moves module_for apply search_extensions part_of lack_of",
    "Player": "decide init observe replace for_self_play without_noise own_game own_evaluator",
    "ReplayBuffer": "eligible sample",
    "Search": "tree_loop leaf_evaluator plain_evaluator",
    "System": "init play update network player_for sharded playing_dtype",
    "Supervised": "trained_model params",
    "MixerNet": "embedded tower predicted per_move",
    "Context": "progress is_due note key",
    "Node": "prior allowed weights raw_weight key best",
    "GameRecord": "points to_sgf",
    "Transcript": "result to_pgn",
    "Transition": "ended_by",
    "Scale": "pick",
    "LinearPolicies": "of",
}
_ALL_MEMBERS = (
    "Adjudicator Backup Callback Estimate Evaluation Extension Head ImportResult MatchGame "
    "MatchResult OtherPositionsHead PositionScore Reading Review ReviewedPosition Candidate Rule "
    "SearchResult Sitting Standing StudyCost StudyResult Symmetry TrainState TreeLoop BenchRow"
)
_STARS: dict[object, str] = {
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}
_WITHOUT_SIGNATURE = "Flags", "Game", "Node", "Context", "Sitting", "Settings", "Scale"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def code(value: object) -> str:
    return "" if value is None or value in ("", ()) else f"`{value}`"


def prose(docstring: str | None) -> str:
    """Returns a docstring as Markdown, with its `Args:` and the like as lists."""
    text = inspect.cleandoc(docstring or "")
    text = re.sub(r"\n {8}", " ", text)
    text = re.sub(r"^(Args|Attributes|Raises):\n", r"\1:\n\n", text, flags=re.MULTILINE)
    return re.sub(r"^ {4}([\w, ]+):", r"- `\1`:", text, flags=re.MULTILINE)


def settings_table(declared: Mapping[str, Setting], values: Mapping[str, Any]) -> str:
    def meaning(setting: Setting) -> str:
        return help_of(setting) + (f" It needs `{setting.needs}`." if setting.needs else "")

    rows = ([code(name), code(values.get(name)), meaning(each)] for name, each in declared.items())
    return table(["Name", "Default", "Meaning"], rows)


def class_settings(cls: type, without: Iterable[str] = ()) -> str:
    declared = {name: each for name, each in describe(cls).items() if name not in {*without}}
    defaults = {name: getattr(cls, name, None) for name in declared}
    return settings_table(declared, defaults) if declared else ""


def signature(function: Callable[..., Any]) -> str:
    """Returns the names of the arguments, with those defaults that are plain values."""
    shown: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(s[0] == "*" for s in shown):
            shown.append("*")
        stars = _STARS.get(parameter.kind, "")
        is_plain = (
            isinstance(parameter.default, int | float | str | None) or parameter.default == ()
        )
        default = f"={parameter.default!r}" if is_plain else "=..."
        if name not in ("self", "parent"):
            shown.append(stars + name + ("" if parameter.default is parameter.empty else default))
    return f"({', '.join(shown)})"


def members(name: str, cls: type) -> Iterator[list[str]]:
    own = [each for each in vars(cls) if not each.startswith("_") and each != "replace"]
    listed = own if name in _ALL_MEMBERS.split() else []
    for member in _MEMBERS[name].split() if name in _MEMBERS else listed:
        found = inspect.getattr_static(cls, member, None)
        if isinstance(found, property) or hasattr(found, "attrname"):
            yield [code(member), " ".join((found.__doc__ or "").split())]
        elif inspect.isroutine(found):
            function = getattr(cls, member)
            yield [code(member + signature(function)), " ".join(prose(function.__doc__).split())]
        elif name in _MEMBERS:
            yield [code(member), ""]


def api_page() -> Iterator[str]:
    yield f"# Public names\n\n{_GENERATED} [The Python API](../api.md) says what they promise."
    for name in sorted(vars(az)["__all__"], key=str.lower):
        value = getattr(az, name)
        is_error = isinstance(value, type) and issubclass(value, Exception)
        arguments = "" if is_error or name in _WITHOUT_SIGNATURE else signature(value)
        yield f"## {name}\n\n`az.{name}{arguments}`\n\n{prose(value.__doc__)}"
        if isinstance(value, type):
            yield class_settings(value)
            if rows := list(members(name, value)):
                yield table(["Member", "Meaning"], rows)


def commands_page() -> Iterator[str]:
    yield f"# Commands\n\n{_GENERATED} Each command also takes `--flagfile`."
    for name in COMMANDS:
        command = importlib.import_module(f"alphazero_jax.cli.{name}")
        summary, _, rest = inspect.cleandoc(command.__doc__ or "").partition("\n\n")
        yield f"## {name}\n\n{summary}\n\n```text\n{rest}\n```"
        values = flags.FlagValues()
        command.define_flags(values)
        found = [values[each] for each in values]
        rows = [[code(f"--{f.name}"), code(f.default or None), f.help] for f in found]
        yield table(["Flag", "Default", "Meaning"], rows) if rows else ""


def recipes_page() -> Iterator[str]:
    yield (
        f"# Recipes\n\n{_GENERATED} It has each recipe's flags of `train` in its default game, on "
        "one device. `train --help` gives them for any other game and flags."
    )
    declared: dict[str, Setting] = {}
    tables = []
    for recipe, function in RECIPES.items():
        runs = {}
        for scale in SCALES:
            try:
                runs[scale] = make_run(az.Flags({"recipe": recipe, "scale": scale}))
            except az.UserError:  # Only a paper's own recipe has that scale.
                assert scale == "paper"
                continue
            declared |= runs[scale].declared
        names = dict.fromkeys(name for run in runs.values() for name in run.settings)
        rows = (
            [code(name), *(code(r.settings.get(name)) for r in runs.values())] for name in names
        )
        set_rows = (row for row in rows if any(row[1:]) and row[0] not in ("`recipe`", "`scale`"))
        tables.append(
            f"## {recipe}\n\n{prose(function.__doc__)}\n\n{table(['Flag', *runs], set_rows)}"
        )
    for more in ({"records": "games"}, {"records": "games", "mix.games": 64}, {"game": "chess"}):
        declared |= make_run(az.Flags(more)).declared
    meanings = ([code(name), help_of(declared[name])] for name in sorted(declared))
    yield f"## Flags\n\n{table(['Flag', 'Meaning'], meanings)}"
    yield "## Architectures\n\nEach also takes the `network.*` flags of [`Tower`](api.md#tower)."
    for name, cls in ARCHITECTURES.items():
        own = class_settings(cls, without=describe(az.Tower) if issubclass(cls, az.Tower) else ())
        yield f"### {name}\n\n{prose(inspect.getdoc(cls)).partition(chr(10))[0]}\n\n{own}"
    yield from tables


def players_page() -> Iterator[str]:
    yield f"# Players\n\n{_GENERATED} [Searches](../searches.md) explains them."
    declared, values = keys_of("gumbel", "go9")
    of_any = {name: each for name, each in declared.items() if name not in describe(az.Gumbel)}
    shared = settings_table({**of_any, **describe(az.Search)}, vars(az.Search()) | values)
    yield f"## Every search\n\n{shared}"
    yield f"## policy\n\n{prose(az.PolicyPlayer.__doc__)}\n\n{class_settings(az.PolicyPlayer)}"
    for name, cls in RULES.items():
        own = settings_table(describe(cls), vars(cls())) if describe(cls) else ""
        yield f"## {name}\n\n{prose(cls.__doc__)}\n\n{own}"
    for name, function in PLAYERS.items():
        declared, own_values = keys_of(name, "experiments/networks/alphago_9x9.safetensors")
        differ = {
            key: each
            for key, each in declared.items()
            if key not in values or own_values.get(key) != values[key]
        }
        if name != "alphago":  # That key is the sample network's.
            differ.pop("prior")
        yield f"## {name}\n\n{prose(function.__doc__)}\n\n{settings_table(differ, own_values)}"


def keys_of(kind: str, network: str) -> tuple[dict[str, Setting], dict[str, Any]]:
    path = FOLDER.parents[1] / network
    keys = az.Flags({"net": str(path) if path.exists() else network})
    build_player(kind, keys, kind)
    return keys.declared, keys.resolved | {"net": None}


def pages() -> dict[Path, str]:
    """Returns the text of each page."""
    makers = {
        "api": api_page,
        "commands": commands_page,
        "recipes": recipes_page,
        "players": players_page,
    }
    parts = {name: (part.strip() for part in make() if part) for name, make in makers.items()}
    return {FOLDER / f"{name}.md": "\n\n".join(each) + "\n" for name, each in parts.items()}


if __name__ == "__main__":
    for file, text in pages().items():
        if "--check" not in sys.argv:
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
        elif file.read_text() != text:
            sys.exit(f"docs/reference/{file.name} is out of date; run make docs")

"""Rules in KataGo's terms: by its names for them, or field by field."""

import json
import re
from collections.abc import Mapping
from typing import Any

from alphazero_jax.engine.goban import MoveRules
from alphazero_jax.engine.scoring import RULES, Rules
from alphazero_jax.errors import UserError, unknown

Fields = dict[str, Any]
_KO = {"SIMPLE": "none", "POSITIONAL": "positional", "SITUATIONAL": "situational"}
_BONUS = {"0": None, "N": 0, "N-1": 1}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "friendlyPassOk": (False, True),
    "hasButton": (False,),
    "ko": tuple(_KO),
    "scoring": ("AREA", "TERRITORY"),
    "suicide": (False, True),
    "tax": ("NONE", "SEKI"),
    "whiteHandicapBonus": tuple(_BONUS),
}


def as_fields(rules: Rules, *, superko: bool = True) -> Fields:
    """Returns rules as the fields of KataGo's JSON.

    Without `superko`, the board bans no repetition whatever the rules say.
    """
    return {
        "friendlyPassOk": rules.agrees_on_dead and not rules.by_territory,
        "hasButton": False,
        "ko": _key(_KO, rules.move_rules.superko if superko else "none"),
        "scoring": "TERRITORY" if rules.by_territory else "AREA",
        "suicide": rules.move_rules.suicide,
        "tax": "SEKI" if rules.by_territory else "NONE",
        "whiteHandicapBonus": _key(_BONUS, rules.free_stones),
    }


def _key(table: Mapping[str, Any], value: Any) -> str:
    return next(key for key in table if table[key] == value)


_TROMP_TAYLOR = as_fields(RULES["tromp-taylor"]) | {"suicide": True}
_NAMED = {
    "tromptaylor": _TROMP_TAYLOR,
    "chinese": as_fields(RULES["chinese"], superko=False),
    **dict.fromkeys(("chineseogs", "chinesekgs"), as_fields(RULES["chinese"])),
    **dict.fromkeys(("japanese", "korean"), as_fields(RULES["japanese"])),
    **dict.fromkeys(("aga", "bga", "french"), as_fields(RULES["aga"])),
    **dict.fromkeys(("nz", "newzealand"), as_fields(RULES["new_zealand"])),
}


def read_rules(text: str) -> Rules:
    """Reads a name, or JSON in which a field that is left out is Tromp-Taylor's."""
    if not text.startswith("{"):
        if (name := re.sub("[-_ ]", "", text.lower())) not in _NAMED:
            raise unknown("rules", text[:40], _NAMED)
        return changed(_NAMED[name], {})
    try:
        return changed(_TROMP_TAYLOR, json.loads(text))
    except (json.JSONDecodeError, RecursionError):
        raise UserError("syntax error") from None


def changed(fields: Fields, changes: Fields) -> Rules:
    fields = dict(fields)
    for name, value in changes.items():
        if name not in _CHOICES:
            raise unknown("rule", name[:40], _CHOICES)
        choices = {str(choice).lower(): choice for choice in _CHOICES[name]}
        if str(value).lower() not in choices:
            raise UserError(f"{name} can only be {' or '.join(choices)}")
        fields[name] = choices[str(value).lower()]
    by_territory = fields["scoring"] == "TERRITORY"
    if "tax" in changes and by_territory != (fields["tax"] == "SEKI"):
        raise UserError("tax can only be NONE with area scoring, and SEKI with territory")
    free = None if by_territory else _BONUS[fields["whiteHandicapBonus"]]
    agrees = by_territory or fields["friendlyPassOk"]
    kind = agrees, free, by_territory
    alike = (
        r.name for r in RULES.values() if (r.agrees_on_dead, r.free_stones, r.by_territory) == kind
    )
    move_rules = MoveRules(_KO[fields["ko"]], fields["suicide"])
    return Rules(next(alike, "Area"), agrees, free, move_rules, by_territory)

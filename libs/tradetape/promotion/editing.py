"""Edits to a strategy file, made on its plain tables so that one with errors can still be mended."""

import re
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from tradetape.errors import BadInput
from tradetape.strategies.validating import validate

Document = dict[str, Any]

_HEADER = re.compile(r"\A# Version ([a-z0-9_-]+)@([0-9]{1,9})\b.*\n")
_NAME = re.compile(r"^name\s*=.*$", re.M)


def parse(text: str) -> Document:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            "invalid_strategy", f"The file is not TOML ({str(error)[:200]}), so nothing was saved."
        ) from None


def text_of(document: Document) -> str:
    import tomlkit

    from tradetape.strategies.writing import to_toml

    strategy = validate(document).strategy
    try:
        return to_toml(strategy) if strategy else tomlkit.dumps(document)
    except (ValueError, TypeError):
        raise BadInput("bad_edit", "A value has no form in TOML, such as a null in a list; leave it out.") from None


def named(text: str, name: str) -> str:
    """The same file under another name, with its comments where that can be done."""
    if (wanted := parse(text) | {"name": name}) == parse(text):
        return text
    renamed = _NAME.sub(f'name = "{name}"', text, count=1)
    try:
        return renamed if tomllib.loads(renamed) == wanted else text_of(wanted)
    except ValueError:
        return text_of(wanted)


def with_header(text: str, version_id: str) -> str:
    return f"# Version {version_id}. Keep this line: it tells `tradetape strategies save` what you have edited.\n{text}"


def without_header(text: str) -> tuple[str, tuple[str, int] | None]:
    """The file, and the name and number of the version that it was printed from."""
    found = _HEADER.match(text)
    return (text[found.end() :], (found[1], int(found[2]))) if found else (text, None)


def value_at(document: Document, path: str) -> Any:
    """None where there is none."""
    value: Any = document
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def edited(document: Document, edits: Mapping[str, Any]) -> Document:
    """Each edit is a dotted path and its new value. None removes it."""
    document = deepcopy(document)
    for path, value in edits.items():
        *tables, key = path.split(".")
        table = document
        for name in tables:
            table = table.get(name, {}) if value is None else table.setdefault(name, {})
            if not isinstance(table, dict):
                raise BadInput("bad_edit", f"{name} in {path[:80]} is no table; set the whole of it.")
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    return document

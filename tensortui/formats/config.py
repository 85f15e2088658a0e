"""The settings as TOML."""

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.settings import Settings, Tolerance
from tensortui.core.urls import as_url, is_url, without_secrets
from tensortui.storage.listing import path_cause

_MAX_LENGTH = 16 << 20
_NUMBER = (int, float)
_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "precision": ((str,), "text in quotes"),
    "kernel": ((bool,), "true or false"),
    "rtol": (_NUMBER, "a number"),
    "atol": (_NUMBER, "a number"),
    "equal_nan": ((bool,), "true or false"),
    "include": ((list, str), "a list of globs"),
    "exclude": ((list, str), "a list of globs"),
    "unpaired": ((list, str), "a list of globs"),
    "require_all": ((bool,), "true or false"),
    "order": ((str,), "a path in quotes"),
    "tokenizer": ((str,), "a path in quotes"),
    "baseline": ((str,), "a path in quotes"),
    "mask": ((str,), "a path in quotes"),
    "raw": ((str,), "text in quotes"),
    "pairs": ((dict,), "a table"),
    "layout": ((dict,), "a table"),
    "join": ((dict,), "a table"),
    "tolerance": ((dict,), "a table"),
}
_PATHS = ("order", "tokenizer", "baseline", "mask")  # relative to the config
_FIELDS = {"layout": "layouts", "join": "joins", "tolerance": "tolerances"}


def read_config(path: str) -> Settings:
    try:
        table = _parsed(path)
        values = {key: _value(key, value) for key, value in _checked(table, _KINDS).items()}
        for key in _PATHS:
            if key in values and not is_url(as_url(values[key])):
                values[key] = str(Path(path).parent / values[key])
        return Settings(**{_FIELDS.get(key, key): value for key, value in values.items()})
    except OSError as error:
        raise UsageError(f"{path}: {path_cause(path, error)}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _parsed(path: str) -> dict[str, Any]:
    with open(0 if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
        text = file.read(_MAX_LENGTH + 1)
    if len(text) > _MAX_LENGTH:
        raise UsageError(f"is over the limit of {_MAX_LENGTH >> 20} MiB for a config")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"at line (\d+)", str(error))
        # Spelled in ASCII, a typographic quote or a no-break space shows.
        line = ": " + ascii(text.split("\n")[int(at[1]) - 1][:200]) if at else ""
        raise UsageError(f"is not valid TOML: {error}{line}") from None


def _checked(table: dict[str, Any], allowed: Iterable[str]) -> dict[str, Any]:
    table = {key.replace("-", "_"): value for key, value in table.items()}
    for key, value in table.items():
        if key not in allowed:
            raise UsageError(f"unknown key {key!r}{suggestion(key, allowed)}")
        if type(value) not in _KINDS[key][0]:
            raise UsageError(f"{key} must be {_KINDS[key][1]}, not {value!r}")
    return table


def _value(key: str, value: Any) -> Any:
    if key in ("include", "exclude", "unpaired"):
        globs = [value] if isinstance(value, str) else value
        if not all(isinstance(glob, str) for glob in globs):
            raise UsageError(f"{key} must be a list of globs, each in quotes")
        return tuple(glob.strip() for glob in globs)
    if key == "pairs" and all(isinstance(e, str) and n != "precision" for n, e in value.items()):
        return value  # only the dumps can tell whether a space is part of a name
    if isinstance(value, dict):
        return {name.strip(): _entry(key, name, entry) for name, entry in value.items()}
    return value.strip() if isinstance(value, str) else value


def _entry(table: str, name: str, entry: object) -> str | Tolerance:
    # A tensor may be named like a setting, such as `mask`.
    fits = isinstance(entry, dict) if table == "tolerance" else isinstance(entry, str)
    if name in _KINDS and (not fits or (name == "precision" and table != "tolerance")):
        raise UsageError(f"{name} stands in [{table}]; move it above the first table")
    if table != "tolerance" and isinstance(entry, str):
        return entry.strip()
    if not isinstance(entry, dict):
        wanted = "a table with rtol or atol" if table == "tolerance" else "text in quotes"
        raise UsageError(f"[{table}] {name!r} must be {wanted}")
    if table != "tolerance" or any(isinstance(value, dict) for value in entry.values()):
        raise UsageError(
            f'[{table}] a name with dots needs quotes: "{name}.{next(iter(entry), "")}…"'
        )
    return Tolerance(**_checked(entry, Tolerance._fields))


def config_text(settings: Settings, path: str) -> str:
    """What `read_config(path)` reads back as these settings; defaults are left out."""
    import tomli_w

    keys, defaults = {field: key for key, field in _FIELDS.items()}, Settings()
    table = {
        keys.get(field.name, field.name): getattr(settings, field.name)
        for field in fields(settings)
        if field.compare and getattr(settings, field.name) != getattr(defaults, field.name)
    }
    for key in _PATHS:
        if named := getattr(settings, key):
            remote = is_url(as_url(named))
            table[key] = (
                without_secrets(named) if remote else os.path.relpath(named, Path(path).parent)
            )
    if settings.tolerances:
        table["tolerance"] = {glob: t._asdict() for glob, t in settings.tolerances.items()}
    return tomli_w.dumps(table)

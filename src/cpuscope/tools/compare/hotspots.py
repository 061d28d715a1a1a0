"""Reduces a profile to rows that can be paired with those of another version of the program."""

import heapq
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from cpuscope.results.baseline import CompactProfile, Hotspot, Hotspots
from cpuscope.results.profile import Function, Line, ProfileResult, PythonLine
from cpuscope.results.python_views import mixed_view, python_view, shows_python

# A baseline keeps the rows with this share of a test's count: a fifth of the default limit.
_MIN_SHARE = 0.001
# It also keeps callers with this inclusive share, since a regression may be more calls of others.
_MIN_INCLUSIVE_SHARE = 0.01
_MAX_ROWS = 40
# cpuscope's own frame around a measured call is charged with freeing the callee's variables.
CALL_AND_RETURN = "[call and return]"
_OWN_FOLDER = f"{Path(__file__).parents[2]}/"
# Which copies of a function a compiler makes, and how it numbers them, changes with any edit.
_COPY = re.compile(
    r"( \[clone [^]]+\])+$| \(\.llvm\.\d+\)$"
    r"|(\.(isra|constprop|part|cold|lto_priv|llvm|localalias|__uniq)(\.\d+)?)+$"
)


def hotspots_of(result: ProfileResult, event: str, with_python: bool) -> dict[str, Hotspots]:
    """All functions, and the lines whose text the profile has, by the kind of row.

    `with_python`, rows of Python code replace those of the interpreter's own functions.
    """
    key, native, lines = result.event(event), result.functions, result.lines
    tables = {}
    if with_python:
        python = (
            Hotspot(_python_name(f.name, f.file), f.counts[key], f.inclusive[key], f.calls)
            for f in result.python_functions
        )
        tables["python function"] = Hotspots(_merged(python))
        tables["python line"] = _lines(result, _python_lines(result), key)
        native = mixed_view(result).functions[len(result.python_functions) :]
        native = [function for function in native if function.counts[key]]
        names = {function.name for function in native}
        lines = [line for line in lines if line.function in names]
    functions = (Hotspot(_stable_name(f), f.counts[key], f.inclusive[key], f.calls) for f in native)
    return tables | {"function": Hotspots(_merged(functions)), "line": _lines(result, lines, key)}


def compact_profile(result: ProfileResult) -> CompactProfile:
    """The largest rows. It holds no source text, and no path beyond a file's name."""
    profile: CompactProfile = {}
    for event in result.events:
        tables, total = hotspots_of(result, event, shows_python(result, None)), result.total(event)
        profile[event] = {kind: _largest(table, total) for kind, table in tables.items()}
    return profile


def _largest(table: Hotspots, total: int) -> Hotspots:
    own = heapq.nlargest(_MAX_ROWS, table.rows, key=lambda row: row.own)
    callers = heapq.nlargest(_MAX_ROWS, table.rows, key=lambda row: row.inclusive or 0)
    kept = {row for row in own if row.own > _MIN_SHARE * total}
    kept |= {row for row in callers if (row.inclusive or 0) > _MIN_INCLUSIVE_SHARE * total}
    cutoff = max([table.cutoff, *(row.own for row in table.rows if row not in kept)])
    return Hotspots(sorted(kept), cutoff)


def _lines(result: ProfileResult, lines: Iterable[Line | PythonLine], event: str) -> Hotspots:
    """Edits move lines, so a line is known by its function and a checksum of its text."""
    rows, cutoff = [], 0
    for each in lines:
        if text := result.sources.get(each.file, {}).get(each.line):
            checksum = zlib.crc32(text.strip().encode(errors="replace"))
            key = f"{_original(each.function)} {checksum:08x}"
            place = f"{_short_path(each.file)}:{each.line}"
            rows.append(Hotspot(key, each.counts[event], place=place))
        elif each.line:
            cutoff = max(cutoff, each.counts[event])
    return Hotspots(_merged(rows), cutoff)


def _merged(rows: Iterable[Hotspot]) -> list[Hotspot]:
    """Adds up the rows that have the same key."""
    merged: dict[str, Hotspot] = {}
    for row in rows:
        if (first := merged.get(row.key)) and row.calls is None:
            row = first._replace(own=first.own + row.own)
        elif first:
            # Copies of a function may call each other, so their inclusive counts may overlap.
            count, calls = first.own + row.own, (first.calls or 0) + (row.calls or 0)
            row = Hotspot(
                row.key, count, max(first.inclusive or 0, row.inclusive or 0, count), calls
            )
        merged[row.key] = row
    return list(merged.values())


def _stable_name(function: Function) -> str:
    """Unnamed functions move from build to build, so an object's are taken together."""
    owner = os.path.basename(function.object).strip("[]")
    if function.name.startswith(f"{owner}+0x"):
        return f"[{owner}]"
    return _original(function.name) or function.name


def _original(name: str) -> str:
    return _COPY.sub("", name) if "." in name else name  # The pattern is slow on long names.


def _python_lines(result: ProfileResult) -> list[Line | PythonLine]:
    """The user's lines include the library code that they called.

    The library's own lines follow if the profile has their text, as a saved one does not.
    """
    users = python_view(result).lines
    users_files = {line.file for line in users}
    library = (
        n for n in result.python_lines if n.file in result.sources and n.file not in users_files
    )
    lines: list[Line | PythonLine] = [*users, *library]
    return [line for line in lines if not line.file.startswith(_OWN_FOLDER)]


def _python_name(name: str, file: str) -> str:
    """Rows that stand for no code, such as `[imports]`, have their name as their file."""
    if file.startswith(_OWN_FOLDER):
        return CALL_AND_RETURN
    return name if name == file else f"{name} ({_short_path(file)})"


def _short_path(file: str) -> str:
    """The two versions may be checked out in different folders."""
    folder, name = os.path.split(file)
    return f"{os.path.basename(folder)}/{name}" if name == "__init__.py" else name

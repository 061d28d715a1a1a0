"""Finds the functions and lines in which a change of a count arose."""

import math
from collections.abc import Iterator, Mapping, Sequence

from cpuscope.results.baseline import Baseline, Hotspot, Hotspots
from cpuscope.results.comparison import Difference, Section
from cpuscope.results.profile import ProfileResult
from cpuscope.results.python_views import shows_python
from cpuscope.results.stat import identity
from cpuscope.results.value import Value
from cpuscope.tools.compare.hotspots import CALL_AND_RETURN, hotspots_of

OTHER_FUNCTIONS = "all other functions"
_FUNCTION_KINDS = ("python function", "function")
_MAX_ROWS, _MAX_ROWS_OF_A_TEST = 10, 5
# A row is listed if it has this share of all the change, in either direction.
_MIN_SHARE, _MIN_SHARE_OF_A_TEST = 0.001, 0.02
# One change explains another if it is at least this share of it.
_EXPLAINS = 0.8


def of_profiles(
    old: ProfileResult, new: ProfileResult, totals: Sequence[Difference]
) -> Iterator[Section]:
    """For each of `totals` that both have profiled. The rows of functions add up to the total."""
    with_python = shows_python(old, None) and shows_python(new, None)
    for total in totals:
        if all(identity(total.name)[0] in _identities(each.events) for each in (old, new)):
            before, after = (hotspots_of(each, total.name, with_python) for each in (old, new))
            yield from _sections(total, before, after, None)


def of_baselines(old: Baseline, new: Baseline, tests: Sequence[Section]) -> Iterator[Section]:
    """For each count that is past its limit, where both baselines have its profile."""
    for test in tests:
        for total in (each for each in test.differences if each.is_past_limit):
            found = [
                tables
                for baseline in (old, new)
                for event, tables in baseline.profiles.get(test.title, {}).items()
                if identity(event)[0] == identity(total.name)[0]
            ]
            if len(found) == 2 and found[0].keys() == found[1].keys():
                yield from _sections(total, found[0], found[1], test.title)


def _identities(events: Sequence[str]) -> set[str]:
    return {identity(event)[0] for event in events}


def _sections(
    total: Difference, old: Mapping[str, Hotspots], new: Mapping[str, Hotspots], test: str | None
) -> list[Section]:
    """Python's sections come first, unless the change arose inside a native function."""
    tables = {kind: _paired(total, old[kind], new[kind]) for kind in new}
    python, native = (
        _innermost_caller(tables.get(kind, ()), total.change) for kind in _FUNCTION_KINDS
    )
    is_native = "python function" not in tables or _size(native) < _size(python)
    first_kind = _FUNCTION_KINDS[is_native]
    sections = []
    for kind in sorted(tables, key=lambda kind: kind.startswith("python") == is_native):
        rows = [row for row in tables[kind] if not (is_native and row.name == CALL_AND_RETURN)]
        shown = _largest_changes(total, rows, test is not None)
        if shown and kind == first_kind:
            shown = _with_caller(total, shown, rows)
        if shown and kind in _FUNCTION_KINDS and test is None:
            listed = set(map(id, shown))
            shown += _remainder(total, [row for row in rows if id(row) not in listed])
        if shown:
            sections.append(Section(total.name, kind, shown, test))
    return sections


def _paired(total: Difference, old: Hotspots, new: Hotspots) -> list[Difference]:
    """Without the rows whose change may be an effect of what either side left out."""
    before, after = ({row.key: row for row in table.rows} for table in (old, new))
    # A line that was edited in place has a new key, and its old one is gone.
    gone = {row.place: key for key, row in before.items() if row.place and key not in after}
    for key, row in after.items():
        if key not in before and row.place in gone:
            before[key] = before.pop(gone.pop(row.place))
    rows = []
    for key in after | before:
        was, now = before.get(key), after.get(key)
        row = now or before[key]
        cutoff = 0 if was and now else old.cutoff if now else new.cutoff
        if cutoff and row.own <= 2 * cutoff:
            continue
        is_function = row.calls is not None
        rows.append(
            Difference(
                f"{row.place} in {key.rpartition(' ')[0]}" if row.place else key,
                _value(was, old.cutoff, total.old),
                _value(now, new.cutoff, total.new),
                unlike=total.unlike,
                inclusive=(_inclusive(was), _inclusive(now))
                if is_function and not cutoff
                else None,
                calls=(_calls(was), _calls(now)) if is_function and not cutoff else None,
            )
        )
    return rows


def _value(row: Hotspot | None, cutoff: int, total: Value) -> Value:
    if row or not cutoff:
        return Value(row.own if row else 0, total.source)
    return Value(0, total.source, approximate=f"at most {cutoff:,}; smaller rows are not kept")


def _inclusive(row: Hotspot | None) -> int:
    return (row and row.inclusive) or 0


def _calls(row: Hotspot | None) -> int:
    return (row and row.calls) or 0


def _largest_changes(
    total: Difference, rows: Sequence[Difference], is_test: bool
) -> list[Difference]:
    """Those that moved most, beginning with the largest move in the total's own direction."""
    most, share = (
        (_MAX_ROWS_OF_A_TEST, _MIN_SHARE_OF_A_TEST) if is_test else (_MAX_ROWS, _MIN_SHARE)
    )
    least = share * max(sum(abs(row.change or 0) for row in rows), abs(total.change or 0))
    changed = [row for row in rows if row.change and abs(row.change) >= least]
    largest = sorted(changed, key=lambda row: -abs(row.change or 0))[:most]
    return sorted(largest, key=lambda row: (row.change or 0) * (total.change or 1) < 0)


def _with_caller(
    total: Difference, shown: list[Difference], rows: Sequence[Difference]
) -> list[Difference]:
    """A function that is new, or only called more or less often, was changed by its caller.

    That caller comes first, except after a new function that has most of the change itself.
    """
    first, change = shown[0], shown[0].change or 0
    if first.calls and all(first.calls):
        by_calls = (first.old.value or 0) * (first.calls[1] / first.calls[0] - 1)
        caller = _innermost_caller(rows, change) if by_calls / change >= _EXPLAINS else None
        position = 0
    else:
        caller = _innermost_caller(rows, total.change)
        position = int(change / (total.change or 1) >= _EXPLAINS)
    if caller is None:
        return shown
    others = [row for row in shown if row is not caller]
    return [*others[:position], caller, *others[position:]]


def _innermost_caller(rows: Sequence[Difference], change: float | None) -> Difference | None:
    """Of the functions with unchanged calls whose inclusive count explains `change`."""
    callers = [
        row
        for row in rows
        if change
        and row.calls
        and row.inclusive
        and row.calls[0] == row.calls[1]
        and (row.inclusive[1] - row.inclusive[0]) / change >= _EXPLAINS
    ]
    return min(callers, key=_size, default=None)


def _size(function: Difference | None) -> float:
    return function.inclusive[1] if function and function.inclusive else math.inf


def _remainder(total: Difference, rows: Sequence[Difference]) -> list[Difference]:
    if not any(row.change for row in rows):
        return []
    old = Value(sum(row.old.value or 0 for row in rows), total.old.source)
    new = Value(sum(row.new.value or 0 for row in rows), total.new.source)
    return [Difference(OTHER_FUNCTIONS, old, new, unlike=total.unlike)]

"""Chooses the source text that a profile keeps."""

import heapq
from collections.abc import Collection, Iterable

from cpuscope.results.locations import own_lines
from cpuscope.results.profile import MANY_SYSTEM_CALLS_OF_LINE, ProfileResult
from cpuscope.symbols.sources import is_newer, read_source

CONTEXT_LINES = 3
_EVENTS, _FUNCTIONS, _LINES = 5, 10, 50


def hottest_functions(result: ProfileResult, count: int) -> set[int]:
    """That many for each of the main events."""
    functions: set[int] = set()
    for event in result.events[:_EVENTS]:
        counts = [function.counts[event] for function in result.functions]
        functions.update(heapq.nlargest(count, range(len(counts)), key=counts.__getitem__))
    return functions


def keep_hottest(result: ProfileResult) -> None:
    lines: set[tuple[str, int]] = set()
    if "SYSCALL" in result.events:
        # A line that makes many system calls may have few counts of its own.
        column, line_of = result.events.index("SYSCALL"), own_lines(result.locations)
        calls = heapq.nlargest(_LINES, result.calls, key=lambda call: call.counts[column])
        many = MANY_SYSTEM_CALLS_OF_LINE
        lines.update(line_of[call.location] for call in calls if call.counts[column] >= many)
        lines.update((n.file, n.line) for n in result.lines if n.counts["SYSCALL"] >= many)
    for event in result.events[:_EVENTS]:
        counts = [line.counts[event] for line in result.lines]
        hottest = heapq.nlargest(_LINES, range(len(counts)), key=counts.__getitem__)
        lines.update((result.lines[index].file, result.lines[index].line) for index in hottest)
    keep(result, hottest_functions(result, _FUNCTIONS), lines)


def keep(
    result: ProfileResult, functions: Collection[int], lines: Iterable[tuple[str, int]] = ()
) -> None:
    """Adds the text of those functions and lines, where the result does not have it yet."""
    line_of = own_lines(result.locations)
    wanted: dict[str, set[int]] = {}
    programs: dict[str, str] = {}
    found = set(lines)
    for site in result.sites:
        if site.function in functions:
            found.add(line_of[site.location])
            programs[line_of[site.location][0]] = result.functions[site.function].object
    for file, line in found:
        if line and line not in result.sources.get(file, ()):
            near = range(line - CONTEXT_LINES, line + CONTEXT_LINES + 1)
            wanted.setdefault(file, set()).update(near)
    for file, numbers in sorted(wanted.items()):
        if text := read_source(file, numbers):
            result.sources[file] = text | result.sources.get(file, {})
            note = f"{file} is newer than the program, so its lines may have moved"
            if is_newer(file, programs.get(file, file)) and note not in result.notes:
                result.notes.append(note)

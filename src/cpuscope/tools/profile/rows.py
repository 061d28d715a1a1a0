"""Adds the kernel's counts by instruction and by call up into a profile's native rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from cpuscope.backends.engine.analyses.profile import Profile
from cpuscope.results.locations import Location, own_lines, with_callers
from cpuscope.results.patterns import Pattern
from cpuscope.results.profile import (
    Call,
    Function,
    Instruction,
    Line,
    ProfileResult,
    Site,
    Total,
    summed,
)
from cpuscope.symbols.lines import Locations
from cpuscope.symbols.mapped_files import GENERATED_CODE
from cpuscope.tools.profile import tables
from cpuscope.tools.profile.patterns import pattern_rows
from cpuscope.tools.profile.python_rows import fill_python_rows
from cpuscope.tools.profile.tables import add_up, falling, group, named

_MAX_INSTRUCTIONS = 1000  # in the disassembly of one function
_NOTABLE_SHARE = 0.05

#: Given a result with its rows, the indices of some of its functions.
Choice = Callable[[ProfileResult], Iterable[int]]


def fill_rows(
    result: ProfileResult, profile: Profile, pid: int | None, disassembled: Choice
) -> None:
    native = _NativeRows(profile, result.events)
    result.locations = native.locations
    result.functions = native.functions()
    result.objects = native.objects(result.functions)
    result.sites, result.lines = native.sites_and_lines(result.functions)
    result.calls = native.calls()
    result.stacks = tables.stack_rows(native.graph, native.row_of[native.graph.nodes["function"]])
    result.patterns = native.patterns(profile)
    fill_python_rows(result, profile, native.row_of, pid)
    for function in sorted(set(disassembled(result))):
        result.disassembly += native.disassembly(function)
    result.notes += native.notes_on_generated_code(result.functions)


class _NativeRows:
    def __init__(self, profile: Profile, events: Sequence[str]) -> None:
        self._library, self._events = profile.library, events
        self.graph = profile.native_graph()
        # From here on, place 0 is the first real one.
        places, self._by_place = profile.places()[1:], profile.counts_by_place()[1:]
        owners, numbers = self._library.final_functions(places, profile.function_numbers())
        self._places, self._is_named_late = places, owners != places["function"]
        numbered = Locations()
        self._location_of = self._library.locate(places, numbered)
        self.locations = numbered.in_order

        by_function = add_up(owners, self._by_place, len(numbers))
        order = falling(by_function[1:]) + 1
        self._numbers, self._by_function = numbers[order], by_function[order]
        #: For each of the kernel's functions, its index in the result.
        self.row_of = np.append(0, np.argsort(order))
        self._function_of = self.row_of[owners]
        self._callees = self.row_of[self.graph.calls["function"]]

    def functions(self) -> list[Function]:
        calls, inclusive = tables.totals_by_callee(self.graph, self._callees, len(self._numbers))
        # Code that is only fallen into has no frame of its own.
        inclusive = np.maximum(inclusive, self._by_function)
        # Places are numbered as they first ran, so a function's first is where it was entered.
        rows, firsts = np.unique(self._function_of, return_index=True)
        entries = dict(zip(rows.tolist(), self._location_of[firsts].tolist(), strict=True))
        functions = []
        columns = self._numbers.tolist(), map(entries.get, range(len(calls))), calls
        counts = named(self._events, self._by_function), named(self._events, inclusive)
        for number, entry, called, own, whole in zip(*columns, *counts, strict=True):
            *_, start = Location("", 0), *with_callers(self.locations, entry)
            name, path = self._library.name_of(number)
            functions.append(Function(name, path, start.file, start.line, called, own, whole, {}))
        return functions

    def objects(self, functions: Sequence[Function]) -> list[Total]:
        numbers: dict[str, int] = {}
        owners = [numbers.setdefault(function.object, len(numbers)) for function in functions]
        sums = add_up(np.array(owners, np.int64), self._by_function, len(numbers))
        totals = list(map(Total, numbers, named(self._events, sums)))
        return [totals[index] for index in falling(sums) if totals[index].name]

    def sites_and_lines(self, functions: Sequence[Function]) -> tuple[list[Site], list[Line]]:
        keys, by_site = group((self._function_of, self._location_of), self._by_place)
        counted = by_site.any(axis=1)
        owners, locations, by_site = (each[counted] for each in (*keys, by_site))
        sites = list(map(Site, owners.tolist(), locations.tolist(), by_site.tolist()))

        numbers: dict[tuple[str, int], int] = {}
        line_of = [numbers.setdefault(line, len(numbers)) for line in own_lines(self.locations)]
        site_lines = np.array(line_of, np.int64)[locations]
        by_line = add_up(site_lines, by_site, len(numbers))
        heaviest_first = falling(by_site)
        present, heaviest = np.unique(site_lines[heaviest_first], return_index=True)
        order = falling(by_line[present])
        lines = list(numbers)
        return sites, [
            Line(lines[number][0], lines[number][1], functions[owner].name, counts)
            for number, owner, counts in zip(
                present[order].tolist(),
                owners[heaviest_first[heaviest[order]]].tolist(),
                named(self._events, by_line[present[order]]),
                strict=True,
            )
        ]

    def patterns(self, profile: Profile) -> list[Pattern]:
        samples = profile.pattern_samples()
        return list(pattern_rows(samples, self._by_place, self._function_of, self._location_of))

    def disassembly(self, function: int) -> list[Instruction]:
        here = np.flatnonzero(self._function_of == function)
        here = here[falling(self._by_place[here])[:_MAX_INSTRUCTIONS]]
        texts = self._library.disassemble(self._places[here])
        # An instruction of generated code has a place for each block that holds it.
        keys = zip(texts, self._location_of[here].tolist(), strict=False)
        sums = summed(zip(keys, self._by_place[here].tolist(), strict=False))
        return sorted(Instruction(function, *text, at, n) for (text, at), n in sums.items())

    def notes_on_generated_code(self, functions: Sequence[Function]) -> Iterator[str]:
        event, counts = self._events[0], self._by_place[:, 0]
        total = max(int(counts.sum()), 1)
        unnamed = sum(each.counts[event] for each in functions if each.name == GENERATED_CODE)
        if unnamed >= _NOTABLE_SHARE * total:
            yield (
                f"{unnamed / total:.0%} of {event} is in generated code without names; "
                f"to get them, {self._library.advice_on_generated_code()}"
            )
        if counts[self._is_named_late].sum() >= _NOTABLE_SHARE * total:
            yield (
                "some generated code was named only after it ran: its own counts are right, but "
                f"stacks, calls and inclusive counts have it as {GENERATED_CODE}"
            )

    def calls(self) -> list[Call]:
        sites = self.graph.calls["site"].astype(np.int64) - 1
        return tables.call_rows(
            self.graph, self._function_of[sites], self._location_of[sites], self._callees
        )

"""What `cpuscope profile` found: counts by object, function, line and call stack."""

import operator
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from cpuscope.results.codec import MAX_COUNT, Number
from cpuscope.results.locations import Location, with_callers
from cpuscope.results.patterns import Pattern
from cpuscope.results.stat import NotMeasuredError, StatResult, identity

if TYPE_CHECKING:
    import pandas

#: By event, as in `ProfileResult.events`.
Counts = dict[str, int]
Key = TypeVar("Key", bound=Hashable)


@dataclass(slots=True)
class Function:
    name: str
    #: The path of the program or library.
    object: str
    #: Where it begins, as in a `Location`.
    file: str
    line: int
    calls: int
    #: Of its own instructions, those inlined into it among them.
    counts: Counts
    #: With all that it called.
    inclusive: Counts
    #: The metrics that were asked for, from `counts`; None where one is undefined.
    metrics: dict[str, Number | None]


@dataclass(slots=True)
class Line:
    file: str
    line: int
    #: The name of the function that has most of its counts.
    function: str
    counts: Counts


@dataclass(slots=True)
class Total:
    """Of an object, a source file or an inlined function."""

    name: str
    counts: Counts


# The rest are many, so they refer to `functions` and `locations` by index, and list their counts
# in the order of `events`.
class Site(NamedTuple):
    """The instructions of one function that come from one location."""

    function: int
    location: int
    counts: list[int]


class Instruction(NamedTuple):
    """One that ran."""

    function: int
    #: As objdump shows it; of generated code, the address in memory.
    address: int
    text: str
    location: int
    counts: list[int]


class Call(NamedTuple):
    caller: int
    location: int
    callee: int
    times: int
    #: Inclusive. A recursive call has none: the outermost call of the same function has them.
    counts: list[int]


class Stack(NamedTuple):
    """A node of the tree of call stacks."""

    #: A lower index into `stacks`; None for an outermost function.
    parent: int | None
    #: None stands for all the parent's callees that were too small to keep.
    function: int | None
    counts: list[int]


@dataclass(slots=True)
class PythonFunction:
    #: Its qualified name.
    name: str
    file: str
    line: int
    #: A generator or a coroutine counts one for each time that it is resumed.
    calls: int
    #: Of its own lines.
    counts: Counts
    inclusive: Counts
    #: With the library code that it called, but without imports. Library code has none.
    folded: Counts
    #: From `counts`, and from `folded`.
    metrics: dict[str, Number | None]
    folded_metrics: dict[str, Number | None]


@dataclass(slots=True)
class PythonLine:
    """A line that holds a lambda or a comprehension has a row for that function too."""

    file: str
    line: int
    function: str
    #: While its frame was the innermost Python frame, so with the native code that it called.
    counts: Counts
    #: With the Python functions that it called.
    inclusive: Counts
    executions: int
    #: An index into `python_functions`.
    function_index: int


class LinePart(NamedTuple):
    """Counts of a Python line, in one kind of code."""

    #: An index into `python_lines`.
    line: int
    #: False for some of the line's `counts`. The other parts add up to the totals: in them, library
    #: code is counted in the user's line that called it.
    is_folded: bool
    #: An index into `python_functions + functions`: a native function or the garbage collector.
    #: None for the interpreter.
    function: int | None
    counts: list[int]


SMALLER_CALLS = "[smaller calls]"
#: From so many on, a report says where system calls come from; and one line has many from half.
MANY_SYSTEM_CALLS = 1000
MANY_SYSTEM_CALLS_OF_LINE = MANY_SYSTEM_CALLS // 2
# Rows among the Python functions and lines that stand for no Python code.
OUTSIDE_PYTHON, IMPORTS, GARBAGE_COLLECTOR = "[outside Python]", "[imports]", "[garbage collector]"


@dataclass(kw_only=True, repr=False)
class ProfileResult(StatResult):
    """Its totals are those of `stat`. Objects, functions and lines each add up to them, and are
    in falling order of the first event."""

    kind = "profile"
    _required = (*StatResult._required, "events", "objects", "functions", "lines", "stacks")

    #: The counts that rows have, under the names that were asked.
    events: list[str] = field(default_factory=list)
    objects: list[Total] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    #: Whether the program is one in Python, rather than one that happens to run some.
    is_python: bool = False
    #: With their rows for `[outside Python]`, each adds up to the totals. Empty if no Python ran.
    python_functions: list[PythonFunction] = field(default_factory=list)
    python_lines: list[PythonLine] = field(default_factory=list)
    python_parts: list[LinePart] = field(default_factory=list)
    #: Of mixed stacks. Their functions are indices into `python_functions + functions`, and their
    #: locations into `python_lines + functions`.
    python_calls: list[Call] = field(default_factory=list)
    python_stacks: list[Stack] = field(default_factory=list)
    #: Of the hottest functions, each in order of address.
    disassembly: list[Instruction] = field(default_factory=list)
    #: Of the hottest instructions, if cycles were counted.
    patterns: list[Pattern] = field(default_factory=list)
    #: The text of the hottest functions and lines, by file and line.
    sources: dict[str, dict[int, str]] = field(default_factory=dict)

    def event(self, name: str | None = None) -> str:
        """The key in rows' counts for any alias of an event; by default, for the first."""
        for event in self.events:
            if name is None or event == name or identity(event)[0] == identity(name)[0]:
                return event
        raise NotMeasuredError(f"{name} was not profiled; choose one of {', '.join(self.events)}")

    def total(self, event: str) -> int:
        return sum(row.counts[event] for row in self.objects)

    def function(self, name: str) -> Function:
        """The hottest of that name, which for C++ may leave out the parameters."""
        for function in self.functions:
            if function.name == name or function.name.startswith(f"{name}("):
                return function
        raise NotMeasuredError(f"no function called {name} ran")

    def python_function(self, name: str) -> PythonFunction:
        """The hottest Python function of that name, which may leave out the class."""
        for function in self.python_functions:
            if function.name == name or function.name.endswith(f".{name}"):
                return function
        raise NotMeasuredError(f"no Python function called {name} ran")

    def native(self) -> Self:
        """A copy without the Python rows, which so prints and saves its native ones."""
        tables = ("functions", "lines", "parts", "calls", "stacks")
        return replace(self, is_python=False, **{f"python_{name}": [] for name in tables})  # type: ignore[arg-type]

    def files(self) -> list[Total]:
        return self._totals((line.file, list(line.counts.values())) for line in self.lines)

    def inlined(self) -> list[Total]:
        """Each inlined function over all its copies, with what is inlined into it in turn."""
        return self._totals(
            (name, site.counts)
            for site in self.sites
            for name in {each.inlined for each in with_callers(self.locations, site.location)}
            if name
        )

    def _totals(self, rows: Iterable[tuple[str, Sequence[int]]]) -> list[Total]:
        sums = sorted(summed(rows).items(), key=lambda item: item[1], reverse=True)
        return [Total(name, dict(zip(self.events, each, strict=True))) for name, each in sums]

    def _check(self) -> None:
        """Reports follow the indices without checking them."""
        super()._check()
        for event in self.events:
            if event not in self.counts:
                raise ValueError(f"it has no total of {event}")
        functions, locations = range(len(self.functions)), range(len(self.locations))
        python, lines = range(len(self.python_functions)), range(len(self.python_lines))
        mixed = range(len(python) + len(functions))
        named = [
            *(row.counts for table in (self.functions, self.lines, self.objects) for row in table),
            *(row.inclusive for row in self.functions),
            *(each for row in self.python_lines for each in (row.counts, row.inclusive)),
            *(each for f in self.python_functions for each in (f.counts, f.inclusive, f.folded)),
        ]
        listed = self.sites, self.calls, self.stacks, self.disassembly, self.patterns
        python_listed = self.python_parts, self.python_calls, self.python_stacks
        counts = [
            *([each[event] for event in self.events] for each in named),
            *(row.counts for table in (*listed, *python_listed) for row in table),
        ]
        is_sound = (
            all(len(each) == len(self.events) > 0 for each in counts)
            and all(sum(each) >= 0 and max(map(abs, each)) <= MAX_COUNT for each in counts)
            and all(f.metrics.keys() <= self.metrics.keys() for f in self.functions)
            and all(s.function in functions and s.location in locations for s in self.sites)
            and all(i.function in functions and i.location in locations for i in self.disassembly)
            and all(p.function in functions and p.location in locations for p in self.patterns)
            and all(e.caller is None or e.caller in range(n) for n, e in enumerate(self.locations))
            and _is_sound_graph(self.calls, self.stacks, functions, locations)
            and all(line.function_index in python for line in self.python_lines)
            and all(list(line.counts) == self.events for line in self.python_lines)
            and all(p.line in lines and (p.function or 0) in mixed for p in self.python_parts)
            and _is_sound_graph(
                self.python_calls, self.python_stacks, mixed, range(len(lines) + len(functions))
            )
        )
        if not is_sound:
            raise ValueError("its tables do not fit together")

    def to_json(self, indent: int | None = None) -> str:
        """Indenting it would take longer than the run."""
        return super().to_json(indent)

    def without_source(self) -> Self:
        return replace(self, sources={}, disassembly=[])

    def to_frame(self, by: str | None = "function") -> "pandas.DataFrame":
        """A row for each "function", "line", "file", "object", "python_function" or
        "python_line"; with None, for each total."""
        return super().to_frame(by)

    def __repr__(self) -> str:
        functions = self.python_functions if self.is_python else self.functions
        hottest = ", ".join(function.name for function in functions[:3])
        return f"<ProfileResult of {len(functions)} functions: {hottest}, ...>"


def _is_sound_graph(
    calls: Sequence[Call], stacks: Sequence[Stack], functions: range, locations: range
) -> bool:
    return (
        all(c.caller in functions and c.callee in functions for c in calls)
        and all(call.location in locations for call in calls)
        and all(s.function is None or s.function in functions for s in stacks)
        and all(s.parent is None or s.parent in range(n) for n, s in enumerate(stacks))
    )


def summed(rows: Iterable[tuple[Key, Sequence[int]]]) -> dict[Key, list[int]]:
    sums: dict[Key, list[int]] = {}
    for key, counts in rows:
        sums[key] = list(map(operator.add, sums[key], counts) if key in sums else counts)
    return sums

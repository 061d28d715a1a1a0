"""What a profile says about cycles: their causes, their sampling error, and the kernel's work."""

from collections import Counter
from collections.abc import Iterable, Mapping

from cpuscope.events.pipeline import CYCLES_BY_CAUSE
from cpuscope.report.document import Cell, Cells, Column, Table, name_column, text_column
from cpuscope.report.numbers import count_cell, place_text, share_text
from cpuscope.results.locations import own_lines
from cpuscope.results.profile import MANY_SYSTEM_CALLS, ProfileResult
from cpuscope.results.python_views import Place

CYCLES = "CYCLES.HART"
_KERNEL_WORK = ("SYSCALL", "PAGE.FIRST_TOUCH")
_NOT_MEMORY = ("CYCLES.RETIRING", "CYCLES.MISPRED", "CYCLES.FRONTEND", "CYCLES.EXECUTION")
_LEAST_CAUSE, _CAUSES_NAMED = 0.15, 2
_CALLERS_SHOWN = 5


def has_causes(result: ProfileResult) -> bool:
    return CYCLES in result.events and "CYCLES.RETIRING" in result.events


def main_events(result: ProfileResult) -> list[str]:
    """Those that get a column. Causes and the kernel's work are shown in ways of their own."""
    apart = (*CYCLES_BY_CAUSE, *_KERNEL_WORK) if has_causes(result) else ()
    return [event for event in result.events if event not in apart]


def causes(counts: Mapping[str, int]) -> list[tuple[str, float]]:
    """A row's causes, each with its share of the row's cycles, the largest first."""
    total = counts.get(CYCLES, 0)
    shares = (
        (label, counts[event] / total)
        for event, (label, _) in CYCLES_BY_CAUSE.items()
        if total and counts.get(event)
    )
    return sorted(shares, key=lambda cause: -cause[1])


def causes_cell(counts: Mapping[str, int]) -> Cell:
    """Such as "memory 71%, TLB 16%"."""
    texts = [(f"{label} {share:.0%}", share) for label, share in causes(counts)]
    main = [text for text, share in texts[:_CAUSES_NAMED] if share >= _LEAST_CAUSE]
    return Cell(", ".join(main), tooltip=", ".join(text for text, _ in texts))


def bound_cell(counts: Mapping[str, int]) -> Cell:
    """The largest top-down category, such as "memory 87%", which takes in every cache and TLB."""
    categories: Counter[str] = Counter()
    for event, (label, _) in CYCLES_BY_CAUSE.items():
        categories[label if event in _NOT_MEMORY else "memory"] += counts.get(event, 0)
    [(label, cycles)] = categories.most_common(1)
    text = f"{label} {cycles / categories.total():.0%}" if cycles else ""
    return causes_cell(counts)._replace(text=text)


def error_cell(result: ProfileResult, cycles: int) -> Cell:
    """The sampling error of a row's share, in percentage points."""
    if not (result.sampling and cycles):
        return Cell()
    points = 100 * result.sampling.error(cycles) / result.sampling.cycles
    return Cell(f"±{points:.1f}", points, style="soft")


def by_cause(heading: str, rows: Iterable[tuple[str, Mapping[str, int]]]) -> Table:
    """Each named row's cycles in per cent, with a column for each cause that any of them has."""
    named = [(name, dict(causes(counts))) for name, counts in rows]
    labels = [
        label
        for label, _ in CYCLES_BY_CAUSE.values()
        if any(shares.get(label, 0) >= 0.005 for _, shares in named)
    ]
    body: list[Cells] = [
        [name, *(_percent(shares.get(label, 0)) for label in labels)]
        for name, shares in named
        if shares
    ]
    columns = [name_column(heading), *(Column(label, "model") for label in labels)]
    return Table(f"Cycles by cause, in % of each {heading}'s own", columns, body)


def _percent(share: float) -> Cell:
    return Cell(f"{100 * share:.0f}" if share >= 0.005 else ".", share, share or None)


def system_call_sites(result: ProfileResult) -> Counter[tuple[Place, int, int]]:
    """By the line that calls into the library which makes them, its function, and the callee."""
    column, functions = result.events.index("SYSCALL"), result.functions
    makers = {function.object for function in functions if function.counts["SYSCALL"]}
    lines = own_lines(result.locations)
    callers: Counter[tuple[Place, int, int]] = Counter()
    for call in result.calls:
        caller, callee = functions[call.caller], functions[call.callee]
        # In a static program, the callee that makes the call itself stands for the library.
        is_static = (
            len(result.objects) <= 2 and caller.object == callee.object and callee.counts["SYSCALL"]
        )
        enters_library = caller.object not in makers and callee.object in makers
        calls_main = callee.name.startswith("__libc_start")
        if call.counts[column] and (enters_library or is_static) and not calls_main:
            callers[lines[call.location], call.caller, call.callee] += call.counts[column]
    return callers


def system_calls(result: ProfileResult) -> Table | None:
    if "SYSCALL" not in result.events or (total := result.total("SYSCALL")) < MANY_SYSTEM_CALLS:
        return None
    rows: list[Cells] = [
        [
            count_cell(count),
            share_text(count, total),
            place_text(*place),
            " calls ".join(result.functions[index].name for index in call),
        ]
        for (place, *call), count in system_call_sites(result).most_common(_CALLERS_SHOWN)
        if count * 100 >= total
    ]
    names = ", ".join(f"{name} {n:,}" for name, n in list(result.system_calls.items())[:3])
    title = "System calls by calling line" + f" ({names})" * bool(names)
    return Table(title, [Column(), Column(), name_column(), text_column()], rows)

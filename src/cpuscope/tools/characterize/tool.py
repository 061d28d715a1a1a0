"""The tool that says what a program asks of any CPU."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

from cpuscope.backends.engine.analyses.base import Analysis
from cpuscope.backends.engine.backend import EngineBackend
from cpuscope.backends.interface import Scope
from cpuscope.backends.outcome import Outcome, by_process
from cpuscope.errors import CpuscopeError
from cpuscope.events.characteristics.catalogue import catalogue
from cpuscope.events.characteristics.counters import BRANCH_SUMS, PLACES, Counts
from cpuscope.events.characteristics.settings import MAX_INTERVALS, Settings
from cpuscope.results.characterize import (
    Block,
    CharacterizeResult,
    Interval,
    Part,
    Process,
    Region,
    Thread,
)
from cpuscope.tools.characterize.kernel import Characteristics, LaneFindings, lanes
from cpuscope.tools.tool import Tool

_Part = TypeVar("_Part", bound=Part)
_NOT_OF_REGIONS = "not additive, so it is not available per region; characterize the region alone"


class CharacterizeTool(Tool[CharacterizeResult]):
    backend_reason = "only the engine sees each instruction"

    def __init__(self, settings: Settings, scope: Scope) -> None:
        self._settings, self.backend = settings, EngineBackend()
        self.scope = dataclasses.replace(scope, per_thread=True)

    @property
    def instrumentation(self) -> Self:
        return self

    def analyses(self, counting: Sequence[Analysis], only_thread: int) -> Sequence[Analysis]:
        return lanes(self._settings)

    def findings(self, analyses: Sequence[Characteristics], outcome: Outcome) -> list[LaneFindings]:
        return [analysis.findings() for analysis in analyses]

    def build(self, outcome: Outcome) -> CharacterizeResult:
        settings, findings = self._settings, outcome.findings
        if findings is None:
            return _additive(CharacterizeResult, outcome.counts, settings)
        threads = sorted(outcome.threads, key=lambda thread: thread.index)
        result = CharacterizeResult.of(
            _of_processes(outcome.counts),
            settings,
            threads=[
                Thread.of(
                    _of_thread(t.counts),
                    settings,
                    index=t.index,
                    pid=t.pid,
                    tid=t.tid,
                    program=t.program,
                )
                for t in threads
            ],
            processes=[
                Process.of(_of_processes(p.counts), settings, pid=p.pid, program=p.program)
                for p in by_process(threads)
            ],
            regions={
                name: _additive(Region, region.counts, settings, entries=region.entries)
                for name, region in outcome.regions.items()
            },
            leftover_categories=sorted(set().union(*(f.leftover_categories for f in findings))),
        )
        _add_intervals(result, findings, outcome.objects)
        _add_phases(result)
        return result


def _add_phases(result: CharacterizeResult) -> None:
    """Finds them if there are intervals, or notes what that would take."""
    if not any(interval.blocks for interval in result.intervals):
        return
    from cpuscope.tools.characterize.phases import (
        find_phases,  # Only runs with intervals need NumPy.
    )

    try:
        find_phases(result)
    except CpuscopeError as error:
        result.notes.append(f"no phases: {error}")


def _of_thread(counts: Mapping[str, int]) -> Counts:
    return {name: n for name, n in counts.items() if not name.startswith("first_in_process.")}


def _of_processes(counts: Mapping[str, int]) -> Counts:
    """What threads share is in each one's footprint, but only one of them touched it first."""
    shared = {f"footprint.{place}": f"first_in_process.{place}" for place in PLACES}
    return {name: counts[shared.get(name, name)] for name in _of_thread(counts)}


def _additive(kind: type[_Part], counts: Counts, settings: Settings, **labels: Any) -> _Part:
    """A region has only the characteristics whose counts can be subtracted and added."""
    additive = {
        name: n
        for name, n in _of_thread(counts).items()
        if name not in BRANCH_SUMS and not name.startswith("footprint.")
    }
    region = kind.of(additive, settings, **labels)
    for entry in catalogue(settings):
        if any(name not in additive for name, _ in entry.numerator + entry.denominator):
            region.missing[entry.name] = _NOT_OF_REGIONS
    return region


def _add_intervals(
    result: CharacterizeResult, findings: Sequence[LaneFindings], objects: Sequence[str]
) -> None:
    settings = result.settings
    numbers: dict[int, int] = {}
    rows = sorted(
        zip(*(lane.intervals for lane in findings), strict=True), key=lambda r: r[0].thread
    )
    for thread, own in itertools.groupby(rows, key=lambda parts: parts[0].thread):
        start = 0
        for parts in own:
            counts = _of_thread({name: n for part in parts for name, n in part.counts.items()})
            if not counts["steps"] and not settings.as_mica:
                continue
            vector = sorted(item for part in parts for item in part.blocks.items())
            blocks = {numbers.setdefault(key, len(numbers)): count for key, count in vector}
            result.intervals.append(
                Interval.of(counts, settings, thread=thread, start=start, blocks=blocks)
            )
            start += counts["instructions"]
    result.blocks = [_block(key, objects) for key in numbers]
    if any(i.counts["instructions"] > (settings.interval or 0) for i in result.intervals):
        result.notes.append(
            f"after {MAX_INTERVALS:,} intervals each thread's last one extends to its end; "
            "choose a longer interval"
        )


def _block(key: int, objects: Sequence[str]) -> Block:
    if key >> 63:
        return Block(None, key - (1 << 63))
    return Block(objects[key >> 32], key & 0xFFFF_FFFF)

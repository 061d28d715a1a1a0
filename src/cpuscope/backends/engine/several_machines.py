"""Models several machines in one run of the engine."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from cpuscope._abi import kernels
from cpuscope.backends.engine.analyses.base import Analysis
from cpuscope.backends.engine.analyses.branches import Branches
from cpuscope.backends.engine.analyses.hierarchy import Hierarchy
from cpuscope.backends.engine.analyses.timing import Timing
from cpuscope.backends.engine.backend import EngineBackend
from cpuscope.backends.outcome import Counts
from cpuscope.backends.recipe import Raw
from cpuscope.machine.parameters import MachineModel, Predictor
from cpuscope.machine.presets import REFERENCE


class SeveralMachines(EngineBackend):
    """It is the first machine's back end, and its counts also hold the others': see `counts_of`."""

    def __init__(self, prepared: Sequence[EngineBackend]) -> None:
        vars(self).update(vars(prepared[0]))
        self._backends = prepared

    def analyses(self) -> list[Analysis]:
        """Machines share each analysis that would do the same work for them."""
        if not any(backend.is_modelled for backend in self._backends):
            return super().analyses()
        made: dict[Hashable, _Labelled] = {}
        for number, backend in enumerate(self._backends):
            own: dict[object, Analysis] = {}
            for kind, arguments in backend.recipes():
                key = kind, _inputs(kind, backend.model)
                if key not in made:
                    made[key] = _Labelled(kind(*arguments))
                    made[key].inner.keep_to(backend.counted())
                made[key].prefixes.append(_prefix(number))
                own[kind] = made[key].inner
            if isinstance(timing := own.get(Timing), Timing):
                timing.follow(own[Hierarchy], own[Branches])
        _assign_lanes([analysis.inner for analysis in made.values()])
        return list(made.values())

    def raw(self, counts: Counts) -> Raw:
        return {
            _prefix(number) + name: value
            for number, backend in enumerate(self._backends)
            for name, value in backend.raw(counts_of(number, counts)).items()
        }


def _prefix(number: int) -> str:
    return f"{number}/" if number else ""


def counts_of(number: int, counts: Counts) -> Counts:
    """Those of one machine, under the keys that it would have alone."""
    prefix = _prefix(number)
    return {key.removeprefix(prefix): n for key, n in counts.items() if key.startswith(prefix)}


def _inputs(kind: object, model: MachineModel) -> Hashable:
    """All of a machine that an analysis depends on. The timed windows matter to each model."""
    model = replace(model, name="", description="", read=(), assumed=())
    if kind is Hierarchy:
        return replace(model, core=REFERENCE.core, predictor=Predictor())
    if kind is Branches:
        return model.predictor, model.times_everything
    return model if kind is Timing else None


class _Labelled(Analysis):
    """An analysis whose counts go under the keys of each machine that it serves."""

    def __init__(self, inner: Analysis) -> None:
        self.inner, self.handle = inner, inner.handle
        self.prefixes: list[str] = []

    def events(self, counters: Sequence[int]) -> dict[str, int]:
        events = self.inner.events(counters)
        return {prefix + name: n for prefix in self.prefixes for name, n in events.items()}


def _assign_lanes(analyses: Sequence[Analysis]) -> None:
    """Each set of caches has a lane, the light analyses share one, and timing models follow."""
    caches = [[analysis] for analysis in analyses if isinstance(analysis, Hierarchy)]
    timings = [[analysis] for analysis in analyses if isinstance(analysis, Timing)]
    light = [analysis for analysis in analyses if not isinstance(analysis, Hierarchy | Timing)]
    lanes: list[Sequence[Analysis]] = [*caches, light, *timings]
    for lane, members in enumerate(filter(None, lanes)):
        for analysis in members:
            kernels.cs_analysis.from_address(analysis.handle).lane = lane

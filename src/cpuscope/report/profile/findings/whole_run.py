"""Causes that no one function's cycles show: the kernel's work, and code that is too large."""

from collections.abc import Iterator

from cpuscope.report.finding import percent
from cpuscope.report.profile.cycles import CYCLES, system_call_sites
from cpuscope.report.profile.findings.diagnosis import Cause, Diagnosis
from cpuscope.report.stat.kernel_time import CALL_MICROSECONDS
from cpuscope.results.profile import MANY_SYSTEM_CALLS, MANY_SYSTEM_CALLS_OF_LINE, ProfileResult
from cpuscope.results.python_views import python_view

_BATCH = "Make fewer, larger calls: buffer the data, or batch the requests."
_ADVICE = {
    ("futex", "sched_yield"): "Threads often wait for each other. Hand work over in larger pieces.",
    ("mmap", "munmap", "brk", "madvise", "mremap"): "Reuse buffers, rather than freeing them and "
    "allocating again.",
    ("stat", "lstat", "newfstatat", "statx", "access", "open", "openat", "close"): "Keep files "
    "open, and remember what was looked up.",
}
#: Profile-guided layout typically wins back this much of the front end's stalls.
_OF_FRONT_END, _FRONT_END_BOUND = 0.4, 0.2


def kernel_cycles(result: ProfileResult, calls: int | None = None) -> float:
    """A rough cost of that many system calls, or of all, in the modelled core's cycles."""
    if calls is None:
        calls = result.total("SYSCALL") if "SYSCALL" in result.events else 0
    clock_ghz: float = (result.model or {})["core"]["clock_ghz"]
    return calls * CALL_MICROSECONDS * 1000 * clock_ghz


def system_calls(result: ProfileResult, in_python: bool) -> Iterator[Diagnosis]:
    if "SYSCALL" not in result.events or result.total("SYSCALL") < MANY_SYSTEM_CALLS:
        return
    if in_python:
        view, column = python_view(result), result.events.index("SYSCALL")
        sites = [
            (view.locations[site.location][:2], site.function, "", site.counts[column])
            for site in view.sites
            if view.locations[site.location].line
        ]
    else:
        sites = [
            (place, caller, f", through {result.functions[callee].name}", count)
            for (place, caller, callee), count in system_call_sites(result).items()
        ]
    commonest = next(iter(result.system_calls), "")
    advice = next((text for names, text in _ADVICE.items() if commonest in names), _BATCH)
    for place, function, through, count in sites:
        if count >= MANY_SYSTEM_CALLS_OF_LINE:
            evidence = f"It makes {count:,} system calls{through}"
            evidence += f"; the run's commonest is {commonest}" * bool(commonest)
            evidence += f". Each is taken to cost {CALL_MICROSECONDS} µs in the kernel."
            title, saving = "Many small system calls", kernel_cycles(result, count)
            yield Diagnosis(
                Cause.SYSTEM_CALLS, title, saving, place, evidence, advice, function, in_python
            )


def front_end(result: ProfileResult) -> Iterator[Diagnosis]:
    """Only where it is spread out. In one small loop it is just the limit on taken branches."""
    event = "CYCLES.FRONTEND"
    waits, cycles = result.total(event), result.total(CYCLES)
    top = max(result.functions, key=lambda function: function.counts[event])
    if waits > _FRONT_END_BOUND * cycles and 2 * top.counts[event] < waits:
        yield Diagnosis(
            Cause.FRONT_END,
            "Instruction fetch holds the core up",
            _OF_FRONT_END * waits,
            ("", 0),
            f"{percent(waits / cycles)} of the cycles wait for code, across many functions.",
            "Build with profile-guided and link-time optimisation (-fprofile-use, -flto), which "
            "inline hot calls and pack hot code together.",
        )

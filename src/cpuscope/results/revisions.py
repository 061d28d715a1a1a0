"""The changes to cpuscope that have moved counts, so that `compare` can tell them from a program's.

The revision of a set of counting rules is the length of its list. A result records the revisions
that it was made under, and one that records none has revision 0 of all. When a change moves counts,
append it to each list that it concerns. Never edit or remove an entry that has been released.
"""

from typing import NamedTuple


class Change(NamedTuple):
    #: Completes "cpuscope has changed ...".
    what: str
    #: A regular expression that is found in the standard names of the events or characteristics
    #: that moved, or in perf's name for a kernel event. Metrics follow from their events.
    names: str = ""
    #: It moves nothing in a run that has a single thread.
    needs_threads: bool = False


_DATA_PRESETS = Change("PAPI's data presets to include prefetches", "^PAPI_L[23]_DC[AHM]$")

CHANGES: dict[str, list[Change]] = {
    # Counts from the engine's instruction stream, and from its models.
    "exact": [],
    "model": [
        _DATA_PRESETS,
        Change("LOCAL_REQ_REMOTE_HITM to include prefetches", "LOCAL_REQ_REMOTE_HITM"),
        Change("the order in which the model sees threads", needs_threads=True),
        Change("how the modelled predictor hashes a history", "MISPRED"),
        Change(
            "the model's turns of threads, their timed windows and snoops of L1I",
            needs_threads=True,
        ),
    ],
    # Counts from the PMU and the kernel.
    "pmu": [
        _DATA_PRESETS,
        Change(
            "its tables of hardware events, which replace the kernel's generic ones on more CPUs",
            r"^(CACHE|TLB|TOPDOWN|UOP)\.",
        ),
    ],
    # On the engine: whatever is counted in a marked region of a command, or in a block of Python.
    "regions": [Change("marked regions to count the whole process", needs_threads=True)],
    "blocks": [
        Change("the counts of an empty block, which are subtracted"),
    ],
    # On the engine: whatever is counted in a run that had spin-waits, or in a reproducible one.
    "spin-waits": [Change("its counts to leave out the turns of spin-waits")],
    "reproducible": [Change("what a reproducible run is told: random bytes, CPUs and its stack")],
    # Characteristics under any definitions, and under MICA's alone.
    "characteristics": [],
    "mica": [Change("register widths and the class of endbr64, to match Pin", r"^(reg|ilp|mix)\.")],
}


def current_revisions() -> dict[str, int]:
    return {rules: len(changes) for rules, changes in CHANGES.items() if changes}


def changes_between(rules: str, first: int, second: int) -> list[Change]:
    """What separates two revisions of the same rules, in either order."""
    low, high = sorted((first, second))
    if low < high > len(CHANGES[rules]):
        return [Change("its counting rules in a later version")]
    return CHANGES[rules][low:high]

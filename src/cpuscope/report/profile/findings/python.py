"""A Python program's causes, at its own lines: the interpreter, the collector and native code."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cpuscope.report.finding import percent
from cpuscope.report.layout import fitted
from cpuscope.report.profile.cycles import CYCLES
from cpuscope.report.profile.findings.diagnosis import Cause, Diagnosis
from cpuscope.report.profile.findings.memory import WAITS
from cpuscope.results.profile import ProfileResult, PythonLine

#: Compiled code takes about a tenth of the interpreter's time.
_OF_INTERPRETER = 0.9
#: A line that takes longer each time is inside one built-in call, such as `sorted`.
_MAX_CYCLES_OF_BYTECODE = 5000
#: Operations whose time follows a sequence's length. The `in` of a `for` is none.
_SEARCH = re.compile(r"\bin\b|\.(index|count|remove)\(")
_NO_SEARCH = re.compile(r"""\bfor\b.*?\bin\b|"[^"]*"|'[^']*'|#.*""")
_MIN_SEARCHES = 100
_BY_ROW = re.compile(r"\.(iterrows|itertuples|apply)\(|\.i?(loc|at)\[")
_COMPILE = "Do the loop's work on whole arrays (NumPy) or in built-ins, or compile the function "
_COMPILE += "(Numba, Cython)."
#: What a caller can do about a cause in an extension module. It can do nothing about the others.
_FOR_CALLERS = {
    Cause.STRIDE: "Work along the array's last axis, or store it in the other order "
    "(numpy.ascontiguousarray, or order='F').",
    Cause.CONFLICT: "Pad the array's rows, so that their size is no power of two.",
    Cause.WORKING_SET: "Use smaller dtypes, avoid temporary arrays, or work on chunks that fit.",
    Cause.POINTER_CHASING: "Use arrays of plain numbers or categories, rather than of objects.",
    Cause.TLB: "Work on smaller chunks, or sort the indices.",
    Cause.BRANCH: "This depends on the data. Call it less often, or on less or sorted data.",
    Cause.DIVIDE: "Multiply by the reciprocal, or take the operation out of the loop.",
    Cause.FALSE_SHARING: "Give each thread its own array, and combine them at the end.",
    Cause.SHARING: "Use fewer threads, or give each its own part of the data.",
}


def diagnoses(result: ProfileResult, native: Sequence[Diagnosis]) -> Iterator[Diagnosis]:
    """`native` are the diagnoses of the native functions, whose callers are found here."""
    python_count = len(result.python_functions)
    column = result.events.index(CYCLES)
    by_function: dict[int | None, list[Diagnosis]] = {}
    for each in native:
        by_function.setdefault(each.function, []).append(each)
    # Own counts, less the parts that are not the interpreter's, leave the line's own bytecode.
    own = [line.counts[CYCLES] for line in result.python_lines]
    for part in result.python_parts:
        own[part.line] -= part.counts[column] * (not part.is_folded)
    least = result.total(CYCLES) / 1000
    for part in result.python_parts:
        line, cycles = result.python_lines[part.line], part.counts[column]
        if not part.is_folded or cycles <= least or not line.line:
            continue
        if part.function is None:
            counts = Counter(dict(zip(result.events, part.counts, strict=True)))
            text = result.sources.get(line.file, {}).get(line.line, "")
            yield from _interpreter(line, text, counts, own[part.line])
        elif part.function < python_count:
            yield _collector(line, cycles)
        else:
            index = part.function - python_count
            yield from _called(result, line, cycles, index, by_function.get(index, ()))


def _at(
    line: PythonLine, cause: Cause, title: str, saving: float, evidence: str, advice: str
) -> Diagnosis:
    place = line.file, line.line
    return Diagnosis(cause, title, saving, place, evidence, advice, line.function_index, True)


def _interpreter(
    line: PythonLine, text: str, counts: Counter[str], own: int
) -> Iterator[Diagnosis]:
    cycles, times = counts[CYCLES], max(line.executions, 1)
    waits = sum(counts[event] for event in WAITS)
    often = "once" if times == 1 else f"{times:,} times"
    if 2 * waits > cycles:
        yield _at(
            line,
            Cause.POINTER_CHASING,
            "Python objects scattered in memory",
            waits,
            f"The interpreter waits for memory in {percent(waits / cycles)} of this line's cycles.",
            "Keep the values in arrays (NumPy, array), or visit objects in the order that they "
            "were made.",
        )
    elif 2 * own < cycles:
        yield _at(
            line,
            Cause.PYTHON,
            "Interpreter overhead in library calls",
            _OF_INTERPRETER * cycles,
            f"The line runs {often}, and the library's Python code takes about "
            f"{(cycles - own) / times:,.0f} cycles each time.",
            f"Replace calls for each {'row' if _BY_ROW.search(text) else 'item'} with one call on "
            "the whole data, or use a library that is compiled.",
        )
    elif cycles <= _MAX_CYCLES_OF_BYTECODE * times:
        evidence = f"The line runs {often}, and the interpreter takes {cycles / times:,.0f} cycles "
        evidence += "each time."
        saving = _OF_INTERPRETER * cycles
        yield _at(line, Cause.PYTHON, "Interpreter overhead", saving, evidence, _COMPILE)
    elif times >= _MIN_SEARCHES and _SEARCH.search(_NO_SEARCH.sub("", text)):
        yield _at(
            line,
            Cause.SEARCH,
            "Linear search",
            _OF_INTERPRETER * cycles,
            f"The line runs {often}, and takes {cycles / times:,.0f} cycles each time. A search of "
            "a list, a tuple or a string goes through its items in turn.",
            "Build a set or a dictionary once, and look the items up in that.",
        )


def _collector(line: PythonLine, cycles: int) -> Diagnosis:
    return _at(
        line,
        Cause.GARBAGE_COLLECTION,
        "Garbage collection",
        cycles,
        "New containers set off collections, which walk the objects that are alive.",
        "Call gc.disable() while building large structures and gc.freeze() after, or raise "
        "gc.set_threshold().",
    )


def _called(
    result: ProfileResult, line: PythonLine, cycles: int, index: int, found: Sequence[Diagnosis]
) -> Iterator[Diagnosis]:
    """A line gets the share of a native function's causes that it has of its cycles."""
    function = result.functions[index]
    share = min(cycles / max(function.counts[CYCLES], 1), 1)
    name, home = fitted(function.name, 60), os.path.basename(function.object)
    for each in found:
        is_own = each.place[1] and each.place[0] in result.sources
        if advice := each.advice if is_own else _FOR_CALLERS.get(each.cause):
            yield replace(
                _at(line, each.cause, each.title, share * each.saving, each.evidence, advice),
                context=f"That is in {name}" + f" ({home})" * (home not in name) + ".",
            )

"""The engine's speed and memory against Cachegrind and the native run (docs/performance.md).

Run it on a quiet machine. Times are wall times, start-up included, on two cores unless a row
says otherwise. Each round runs every tool once; a ratio is the median of the rounds' ratios.
`--quick` takes under five minutes: one round, one Cachegrind, the default `stat` and what it is
made of, and neither the other and parallel programs nor the table of memory.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import timing_set
from workload_set import CPUSCOPE, FOLDER, PYTHON, SOURCES, Workload, build, compile_program

CACHEGRIND = "--tool=cachegrind --cache-sim=yes --branch-sim=yes --cachegrind-out-file=/dev/null"
CACHEGRIND += " --trace-children=yes"
STAT = [*CPUSCOPE, "stat", "--backend", "engine"]
ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
MISSES = "INST.MISPRED.RET,CACHE.L1D.MISS,CACHE.L1I.RD.CODE.MISS,CACHE.L2.MISS,CACHE.LL.MISS"
TOOLS = {
    "native": [],
    "exact": [*STAT, "-e", "INST.RET,INST.LOAD.RET,INST.BRJMP.RET,FP.OPS.RET", "--"],
    "caches and branches": [*STAT, "-e", f"INST.RET,{MISSES}", "--"],
    "stat": [*STAT, "--"],
    "one core": [*ONE_CORE, *STAT, "--"],
    "profile": [*CPUSCOPE, "profile", "--"],
    "characterize": [*CPUSCOPE, "characterize", "--"],
}
QUICK_TOOLS = "native", "exact", "caches and branches", "stat"
#: The cheapest runs that fill the translation cache, for each kind of translated code.
WARM_UPS = TOOLS["exact"], [*STAT, "-e", "INST.MISPRED.RET", "--"]
# What is compared, as the slower and the faster; None stands for each Cachegrind. Then the target.
RATIOS = [
    (None, "caches and branches", "at least 3.5, none under 2.5"),
    (None, "stat", "at least 3"),
    (None, "one core", ""),
    ("exact", "native", "at most 1.5, none over 2.2"),
    ("profile", "stat", "at most 1.5"),
    ("characterize", None, "at most 1.2"),
]


def cachegrinds(wants_one):
    """The first Valgrind on the PATH, and conda-forge's where micromamba can get it."""
    newest = FOLDER / "valgrind"
    if not (wants_one or newest.exists()) and shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-p", newest, "-c", "conda-forge", "valgrind"]
        subprocess.run(create, stdout=subprocess.DEVNULL)
    found = [*filter(None, map(shutil.which, ("valgrind", str(newest / "bin" / "valgrind"))))]
    return {
        subprocess.check_output([path, "--version"], text=True).strip(): [path, *CACHEGRIND.split()]
        for path in found[: 1 if wants_one else None]
    }


def other_programs():
    """Real programs that the engine is not tuned to: those of them that this machine has."""
    names = "xz", "perl", "clang", "sort", "jq"
    found = {name: each for name, each in timing_set.build().items() if name in names}
    if shutil.which("node"):
        found["node"] = Workload(["node", str(SOURCES / "orders.js")])
    return found


def parallel_programs():
    """Real programs with several threads or processes."""
    timing_set.build()
    pairs = SOURCES.parent / "pairs"
    header = SOURCES.parents[1] / "src/cpuscope/include"
    objects = [f"{name}.o" for name in ("blocking", "dispatch", "horner", "layout", "padding")]
    commands = {
        "xz -T4": ["xz", "-1", "-T4", "--block-size=500k", "-c", "half"],
        "sort --parallel=4": ["sort", "--parallel=4", "text", "text"],
        "make -j2": ["make", "-Bj2", f"VPATH={pairs}", f"CFLAGS=-O2 -I{header}", *objects],
        "server.py": [PYTHON, str(SOURCES / "server.py")],
    }
    return {name: Workload(words) for name, words in commands.items() if shutil.which(words[0])}


def seconds(workload, prefix):
    start = time.perf_counter()
    if workload.start(*prefix).wait():
        sys.exit(f"this failed: {' '.join([*prefix, *workload.command])}")
    return time.perf_counter() - start


def spread(ratios):
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def table(heading, rows):
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def time_all(workloads, tools, rounds):
    times = {(name, tool): [] for name in workloads for tool in tools}
    for name, workload in workloads.items():
        for prefix in WARM_UPS:
            seconds(workload, prefix)
        for _ in range(rounds):
            for tool, prefix in tools.items():
                times[name, tool].append(seconds(workload, prefix))
    return times


def show_set(workloads, tools, rivals, rounds):
    times = time_all(workloads, tools | rivals, rounds)
    medians = {key: f"{statistics.median(each):.2f}" for key, each in times.items()}
    table(
        ["seconds", *workloads],
        ([tool, *(medians[name, tool] for name in workloads)] for tool in tools | rivals),
    )
    rows = []
    for slower, faster, target in RATIOS:
        for rival in [None] if slower and faster else rivals:
            over, under = slower or rival, faster or rival
            if {over, under} <= {*tools, *rivals}:
                each = [
                    [a / b for a, b in zip(times[name, over], times[name, under], strict=True)]
                    for name in workloads
                ]
                means = [statistics.geometric_mean(one) for one in zip(*each, strict=True)]
                rows.append([f"{over} / {under}", *map(spread, [*each, means]), target])
    table(["ratio", *workloads, "geometric mean", "target"], rows)


def show_start_up(title, workload, rivals, rounds):
    with tempfile.TemporaryDirectory() as folder:
        tools = {"warm": TOOLS["stat"], "cold": [], "profile": TOOLS["profile"], **rivals}
        for tool in "warm", "profile":
            seconds(workload, tools[tool])
        times = {tool: [] for tool in tools}
        for n in range(rounds):
            tools["cold"] = ["env", f"CPUSCOPE_CACHE={folder}/{n}", *TOOLS["stat"]]
            for tool, prefix in tools.items():
                times[tool].append(seconds(workload, prefix))
    rows = [
        [
            tool,
            f"{statistics.median(times[tool]):.3f}",
            spread([a / b for a, b in zip(times[tool], times["warm"], strict=True)]),
            {"cold": "at most 1.3", "profile": "at most 1.5"}.get(tool, ""),
        ]
        for tool in tools
    ]
    table([title, "seconds", "it / warm stat", "target for pandas"], rows)


def show_start_ups(rivals, rounds):
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder)  # A Python with nothing installed, which is the hardest case.
        bare = Workload([f"{folder}/bin/python", "-c", "pass"])
        show_start_up("python -c pass", bare, rivals, 3 * rounds)
    pandas = Workload([sys.executable, "-c", "import pandas"])
    show_start_up("import pandas", pandas, rivals, rounds)


def show_growth(rounds):
    """What one more of each costs the default `stat`, natively too, in a small and a large job."""
    children = ["sh", "-c", "n=$0; while [ $((n -= 1)) -ge 0 ]; do /bin/true; done"]
    jobs = [
        ("child processes", children, 100, 400, "at most 1.5 ms"),
        ("JIT mappings", [compile_program("jit_pages", "-O2")], 500, 5000, "the same"),
        (
            "live threads",
            [compile_program("live_threads", "-O2", "-pthread")],
            250,
            1000,
            "the same",
        ),
    ]

    def least(command, count, tool):
        workload = Workload([*command, str(count)])
        return min(seconds(workload, TOOLS[tool]) for _ in range(rounds + 1))

    rows = []
    for name, command, small, large, target in jobs:
        row = [f"{name}, {small:,} and {large:,}"]
        for tool, counts in ("native", [large]), ("stat", [small, large]):
            fixed = least(command, 1, tool)
            row += [f"{(least(command, n, tool) - fixed) / (n - 1) * 1000:.3f}" for n in counts]
        rows.append([*row, target])
    table(["ms for each", "native", "stat, small job", "stat, large job", "target"], rows)


def thread_seconds(pid):
    """The CPU time so far of each thread of a process tree, but for the one that only helps."""
    found = {}
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            if (task / "comm").read_text() != "lane helper\n":
                found[task.name] = int((task / "schedstat").read_text().split()[0]) / 1e9
            for child in (task / "children").read_text().split():
                found |= thread_seconds(child)
    return found


def show_stages(workloads):
    """With a core for each stage, the default `stat` could take no less than its busiest."""
    row = ["CPU seconds of the busiest stage"]
    for workload in workloads.values():
        process, times = workload.start("env", "CPUSCOPE_WORKERS=8", *TOOLS["stat"]), {}
        while process.poll() is None:
            times |= thread_seconds(process.pid)
            time.sleep(0.02)
        row.append(f"{max(times.values()):.2f}")
    table(["a projection", *workloads], [row])


def megabytes_of_tree(pid):
    """Proportional set sizes, so that what two processes share counts once."""
    with contextlib.suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(map(megabytes_of_tree, children))
    return 0


def peak_megabytes(workload, prefix):
    process, peak = workload.start(*prefix), 0
    while process.poll() is None:
        peak = max(peak, megabytes_of_tree(process.pid))
        time.sleep(0.01)
    return peak


def show_memory(workloads):
    longer = FOLDER / "text10"
    longer.write_bytes((FOLDER / "text").read_bytes() * 10)
    workloads = workloads | {"gzip, 10 x": Workload(["gzip", "-6", "-c", longer.name])}
    rows = []
    for name, workload in workloads.items():
        own, whole = (peak_megabytes(workload, TOOLS[tool]) for tool in ("native", "stat"))
        taken = seconds(workload, TOOLS["stat"])
        rows.append([name, f"{taken:.2f}", f"{own:.0f}", f"{whole - own:.0f}"])
    table(["stat", "seconds", "program's MB", "MB beyond (target: under 300)"], rows)


def main():
    parts = "set", "stages", "others", "parallel", "start-up", "growth", "memory"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--parts", nargs="+", choices=parts)
    parser.add_argument("--tools", nargs="+", choices=[*TOOLS, "cachegrind"])
    parser.add_argument("--workloads", nargs="+")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    rounds = arguments.rounds or (1 if arguments.quick else 3)
    parts = arguments.parts or (("set", "start-up", "growth") if arguments.quick else parts)

    def chosen(workloads):
        return {name: w for name, w in workloads.items() if name in (arguments.workloads or [name])}

    def tools(*quick):
        names = arguments.tools or (quick if arguments.quick else TOOLS)
        return {tool: prefix for tool, prefix in TOOLS.items() if tool in names}

    workloads, wants_rivals = chosen(build()), "cachegrind" in (arguments.tools or ["cachegrind"])
    rivals = cachegrinds(arguments.quick) if wants_rivals else {}
    if "set" in parts and workloads:
        show_set(workloads, tools(*QUICK_TOOLS), rivals, rounds)
    if "stages" in parts:
        show_stages(workloads)
    if "others" in parts and (others := chosen(other_programs())):
        show_set(others, tools(*QUICK_TOOLS), rivals, rounds)
    if "parallel" in parts and (parallel := chosen(parallel_programs())):
        show_set(parallel, tools(*QUICK_TOOLS), rivals, rounds)
        show_stages(parallel)
    if "start-up" in parts:
        show_start_ups({} if arguments.quick else rivals, rounds)
    if "growth" in parts:
        show_growth(rounds)
    if "memory" in parts:
        show_memory(workloads)


if __name__ == "__main__":
    main()

"""No count depends on how the analyses are spread over threads."""

import os
import shutil

import pytest
from engine.harness import needs_engine

import cpuscope
from cpuscope.events.pipeline import CYCLES_BY_CAUSE

pytestmark = needs_engine


def with_each_number_of_workers(cli, tmp_path, tool, *command, numbers="1248"):
    for workers in numbers:
        options = "-q", "--reproducible", "-o", tmp_path / "r.json"
        env = {**os.environ, "CPUSCOPE_WORKERS": workers}
        assert cli(tool, *options, *command, env=env).returncode == 0
        yield cpuscope.load(tmp_path / "r.json")


@pytest.fixture
def gzip(tmp_path):
    (text := tmp_path / "numbers").write_text("".join(f"{n * n % 9973}\n" for n in range(15_000)))
    text.with_suffix(".gz").write_bytes(b"")
    return shutil.which("gzip"), "-kf", text


@pytest.mark.parametrize("tool", ["stat", "profile"])
def test_counts_are_identical_with_any_number_of_workers(cli, tmp_path, gzip, tool):
    found = []
    for result in with_each_number_of_workers(cli, tmp_path, tool, *gzip):
        rows = {row.name: row.counts for row in getattr(result, "functions", ())}
        found.append(({name: count.value for name, count in result.counts.items()}, rows))
    assert found[0][0]["CYCLES.HART"] > 1_000_000
    assert found[1:] == found[:-1]


def test_cycles_are_the_same_when_no_request_is_put_off(cli, tmp_path, gzip):
    """Merges need each answer of the outer levels at once."""
    found = []
    for more in "", ",CACHE.L1D.MERGE":
        command = "stat", "-e", ",".join(CYCLES_BY_CAUSE) + more, *gzip
        [result] = with_each_number_of_workers(cli, tmp_path, *command, numbers="8")
        found.append([result[cause].value for cause in CYCLES_BY_CAUSE])
    assert found[0] == found[1] and result["CYCLES.L2"].value and result["CYCLES.MEMORY"].value


def test_characteristics_are_identical_too(cli, tmp_path, gzip):
    command = "characterize", "--interval=1M", *gzip
    results = with_each_number_of_workers(cli, tmp_path, *command, numbers="23")
    found = [(result.counts, result.intervals, result.blocks) for result in results]
    assert len(found[0][1]) > 5
    assert found[1:] == found[:-1]


def test_a_reproducible_program_is_not_told_the_number(cli):
    done = cli("stat", "-q", "--reproducible", "env", env={**os.environ, "CPUSCOPE_WORKERS": "3"})
    assert "PYTHONHASHSEED=0" in done.stdout and "CPUSCOPE_WORKERS" not in done.stdout


def test_a_bad_number_of_workers_is_refused(cli):
    done = cli("stat", "--backend", "engine", "true", env={**os.environ, "CPUSCOPE_WORKERS": "all"})
    assert done.returncode == 125 and "CPUSCOPE_WORKERS is 'all'" in done.stderr


@pytest.mark.parametrize("workers", "28")
def test_contention_after_a_quiet_phase_is_modelled_in_short_turns(cli, program, tmp_path, workers):
    """The line changes hands at each turn of 256 instructions, from soon after they begin."""
    moves, rounds = "CACHE.L1D.SNOOP.REMOTE.HITM", 4
    options = "-q", "--machine", "reference", "-e", f"INST.RET,{moves}", "-o", tmp_path / "r.json"
    env = {**os.environ, "CPUSCOPE_WORKERS": workers}
    assert cli("stat", *options, program("contention.c"), rounds, env=env).returncode == 0
    counts = cpuscope.load(tmp_path / "r.json").counts
    turns = counts["INST.RET"].value * 4 / 14 / 256
    assert 0.9 * turns < counts[moves].value < 1.02 * turns

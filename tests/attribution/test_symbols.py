"""Names and lines for code as it is really shipped."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from attribution.subjects import PROGRAMS, marked, profile, stacks_of
from hypothesis import given, settings
from hypothesis import strategies as st

import cpuscope
from cpuscope.report.profile.text import document
from cpuscope.report.render.text import render
from cpuscope.symbols.mapped_files import MappedFile
from cpuscope.symbols.names import abridged, demangled
from cpuscope.symbols.objects import ObjectFile

STRIDED = marked("strided.c", "STRIDED")


@pytest.fixture(scope="module")
def whole(program):
    return profile(program("strided.c"))


def tool(*command):
    return subprocess.check_output(command, text=True)


def own_lines(result):
    return {(line.file, line.line): line.counts for line in result.lines if line.file == STRIDED[0]}


def test_a_stripped_program_has_a_row_for_each_function(program, whole, tmp_path):
    tool("strip", "-o", tmp_path / "bare", program("strided.c"))
    result = profile(tmp_path / "bare")
    symbols = (line.split() for line in tool("nm", program("strided.c")).splitlines())
    addresses = {words[2]: int(words[0], 16) for words in symbols if len(words) == 3}
    for name in ("fill", "by_rows", "by_columns", "fibonacci", "compare"):
        assert result.function(f"bare+{addresses[name]:#x}").counts == whole.function(name).counts
    assert (result.lines[0].file, result.lines[0].line) == ("[bare]", 0)


@pytest.mark.parametrize("way", ["link", "build id", "link alone", "another build"])
def test_separate_debug_files(program, whole, tmp_path, way):
    built = program("strided.c", "-Wl,--build-id=none") if way == "link alone" else None
    built = built or program("strided.c")
    debug, folders = tmp_path / "kept.dbg", []
    if way == "build id":
        number = tool("readelf", "-n", built).split("Build ID: ")[1].split()[0]
        debug, folders = tmp_path / f"d/.build-id/{number[:2]}/{number[2:]}.debug", [tmp_path / "d"]
        debug.parent.mkdir(parents=True)
    described = program("strided.c", "-O1") if way == "another build" else built
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", described, debug)
    link = [] if folders else [f"--add-gnu-debuglink={debug}"]
    tool("objcopy", "--strip-all", *link, built, tmp_path / "shipped")
    result = profile(tmp_path / "shipped", debug_folders=list(map(str, folders)))
    if way == "another build":
        assert not own_lines(result) and result.functions[0].name.startswith("shipped+0x")
    else:
        assert STRIDED in own_lines(result) and own_lines(result) == own_lines(whole)
        assert result.function("fill").counts == whole.function("fill").counts


@pytest.mark.parametrize("flag", ["-static", "-no-pie", "-gdwarf-4", "-gsplit-dwarf", "-flto"])
def test_ways_to_build(program, flag):
    result = profile(program("strided.c", flag), events=["INST.LOAD.RET"])
    [line] = [line for line in result.lines if (line.file, line.line) == STRIDED]
    assert (line.function, line.counts["INST.LOAD.RET"]) == ("by_columns", 768 * 768)


def test_a_program_that_is_deleted_keeps_its_names(program, tmp_path):
    shutil.copy(program("strided.c"), tmp_path / "brief")
    result = profile("sh", "-c", f"{tmp_path}/brief; rm {tmp_path}/brief")
    assert result.function("by_columns").object == str(tmp_path / "brief")


def test_a_path_that_is_not_utf_8(program, whole, tmp_path):
    result = profile(shutil.copy(program("strided.c"), tmp_path / os.fsdecode(b"caf\xe9")))
    assert result.function("fill").object.endswith(r"caf\xe9")
    assert own_lines(result) == own_lines(whole)
    result.save(tmp_path / "p.csv")
    assert r"caf\xe9" in (tmp_path / "p.csv").read_text()


def test_generated_code_with_and_without_a_perf_map(program):
    result = profile(program("generated.c"))
    os.remove(f"/tmp/perf-{result.pid}.map")
    unnamed, named = (f for f in result.functions if f.object == "[generated code]")
    assert {unnamed.name, named.name} == {"[generated code]", "jit::<b>spin</b>;\x1b[2J"}
    assert unnamed.counts == named.counts == result.function("spin").counts
    [stack] = stacks_of(result, r"jit::<b>spin</b>:\x1b[2J")
    assert stack[-1] == "main"
    assert "\x1b[2J" not in render(document(result), 120)


def test_without_the_symbols_extra_there_are_functions_and_a_next_step(program, tmp_path):
    without = (
        "import sys; sys.modules.update(symbolic=None, elftools=None); "
        "from cpuscope.cli.main import main; main()"
    )

    def run(*arguments):
        command = [sys.executable, "-c", without, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        report = " ".join(done.stderr.split())
        assert "pip install '.[symbols]'" in report and "with -g" not in report
        return report

    run("profile", "--annotate", "-f", "fill", "-o", tmp_path / "p.json", program("strided.c"))
    assert cpuscope.load(tmp_path / "p.json").functions[0].name == "by_columns"
    assert "False sharing: counters" in run("sharing", program("counters.c"))


def test_code_in_the_upper_half_of_the_address_space(build, tmp_path):
    program = build(PROGRAMS / "strided.c", "-pthread")
    content = bytearray(program.read_bytes())
    start, count = struct.unpack_from("<Q16xH", content, 32)
    for header in range(start, start + 56 * count, 56):
        content[header + 23] = 0x80  # the top byte of p_vaddr
    (tmp_path / "high").write_bytes(content)
    found = ObjectFile(MappedFile(str(tmp_path / "high")))
    offsets = found.range_offsets()
    assert offsets.any()
    assert (found.addresses_of(offsets).view("u8") == found.ranges["address"]).all()


@settings(max_examples=40)
@given(st.data())
def test_a_damaged_file_still_gives_rows(build, tmp_path_factory, data):
    content = bytearray(build(PROGRAMS / "strided.c", "-pthread").read_bytes())
    headers = st.integers(0, 1024) | st.integers(len(content) - 4096, len(content) - 1)
    for at, value in data.draw(st.lists(st.tuples(headers, st.integers(0, 255)), max_size=200)):
        content[at] = value
    path = Path(tmp_path_factory.getbasetemp(), "damaged")
    path.write_bytes(content[: data.draw(st.sampled_from([None, None, 10, 5000]))])
    found = ObjectFile(MappedFile(str(path)))
    assert len(found.range_offsets()) == len(found.ranges) > 0
    assert all(map(found.function_name, found.ranges["owner"]))


@pytest.mark.parametrize(
    ("symbol", "name", "short"),
    [
        ("main", "main", "main"),
        ("_Znot", "_Znot", "_Znot"),
        ("_ZN4shop4sellIiEEvRSt6atomicIT_E", None, "void shop::sell<...>(...)"),
        ("_ZN1AltERKS_", "A::operator<(A const&)", "A::operator<(...)"),
        ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place", None),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo", None),
    ],
)
def test_demangling(symbol, name, short):
    found = demangled(symbol.encode())
    assert (found, abridged(found)) == (name or found, short or name)

"""Cuts an object's code into functions, with or without symbols."""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpuscope._abi import profile
from cpuscope.symbols import elf
from cpuscope.symbols.elf import Elf, Symbols

Role = profile.role

#: A range is the code from `address` up to the next range. Its `symbol` is empty where none covers
#: it, and its `owner` is the index of the range that its function begins with.
RANGE_FIELDS = [
    ("address", "u8"),
    ("symbol", "O"),
    ("owner", "i8"),
    ("role", "u1"),
    ("is_entry", "?"),
]
CodeRanges = NDArray[np.void]

PLT = b"[plt]"
_PLT_SECTIONS = (b".plt", b".plt.got", b".plt.sec", b".iplt")
_LOADERS_STUBS = (b"_dl_runtime_", b"_start", b"_dl_start_user")
_COLD = re.compile(rb"(.+)\.cold(\.\d+)?")
_ALLOCATORS = {
    Role.SIZE_FIRST: "malloc valloc pvalloc mallocx",
    Role.SIZE_SECOND: "realloc memalign aligned_alloc mmap mmap64",
    Role.SIZE_PRODUCT: "calloc",
    Role.SIZE_THIRD_STORED: "posix_memalign",
}
_ROLES = {name.encode(): role for role, names in _ALLOCATORS.items() for name in names.split()}
# Those of C++ and of Rust, whose names are mangled.
_NEW = re.compile(rb"_Zn[wa]m(St11align_val_t)?(RKSt9nothrow_t)?|(_R\w+)?__rust_alloc(_zeroed)?")
#: Where a range may begin.
_BOUND_FIELDS = [("address", "u8"), ("size", "u8"), ("name", "O"), ("is_entry", "?")]


def code_ranges(file: Elf, symbols: Symbols) -> CodeRanges:
    """In order of address."""
    bounds = _bounds(file, symbols)
    starts, sizes = bounds["address"], bounds["size"]
    covered_to = np.roll(np.maximum.accumulate(starts + sizes), 1)
    covered_to[:1] = 0
    bounds = bounds[(sizes > 0) | (starts >= covered_to)]

    ranges = np.zeros(len(bounds), RANGE_FIELDS)
    ranges[["address", "symbol", "is_entry"]] = bounds[["address", "name", "is_entry"]]
    ranges["owner"], ranges["role"] = np.arange(len(ranges)), Role.ORDINARY
    assign_roles(ranges, _allocators(symbols))
    if (symbols["name"] == b"_rtld_global").any():
        # In a stripped loader, any function may be one of those that jump to the program.
        hands_on = [not name or name.startswith(_LOADERS_STUBS) for name in ranges["symbol"]]
        ranges["role"][np.array(hands_on, bool)] = Role.STUB
    tables = np.flatnonzero(ranges["symbol"] == PLT)
    ranges["role"][tables], ranges["owner"][tables] = Role.STUB, tables[:1]
    _join_cold_parts(ranges)
    return ranges


def assign_roles(ranges: CodeRanges, by_address: dict[int, Role]) -> None:
    chosen = np.isin(ranges["address"], np.array(list(by_address), np.uint64))
    ranges["role"][chosen] = [by_address[at] for at in ranges["address"][chosen].tolist()]


def _allocators(symbols: Symbols) -> dict[int, Role]:
    endings = b"alloc", b"_zeroed", b"m", b"_t"  # They spare most names the slower pattern.
    names = symbols["name"].tolist()
    roles = {
        index: Role.SIZE_FIRST
        for index, name in enumerate(names)
        if name.endswith(endings) and _NEW.fullmatch(name)
    }
    roles |= {index: _ROLES[name] for index, name in enumerate(names) if name in _ROLES}
    return dict(zip(symbols["address"][list(roles)].tolist(), roles.values(), strict=True))


def _bounds(file: Elf, symbols: Symbols) -> NDArray[np.void]:
    """Those in code, in order of address."""
    kinds = symbols["type"]
    is_label = (kinds == elf.NO_TYPE) & (
        (symbols["binding"] != elf.LOCAL) | (symbols["name"] == b"_start")
    )
    named = symbols[is_label | (kinds == elf.FUNCTION) | (kinds == elf.INDIRECT_FUNCTION)]
    tables = [table for table in map(file.sections.get, _PLT_SECTIONS) if table]
    sections = [each for each in file.sections.values() if each.address]
    section_starts = np.array([each.address for each in sections], np.uint64)
    section_sizes = np.array([each.size for each in sections], np.uint64)
    index_at, distances = file.unwind_index()
    plain = _plainest_aliases(named)

    def kind(addresses: Any, sizes: Any = 0, names: Any = b"", is_entry: bool = True) -> Any:
        part = np.empty(len(addresses), _BOUND_FIELDS)
        part["address"], part["size"], part["name"] = addresses, sizes, names
        part["is_entry"] = is_entry
        return part

    # Each kind of bound overrides those after it.
    bounds: NDArray[np.void] = np.concatenate(
        [
            kind([table.address for table in tables], [table.size for table in tables], PLT),
            kind(plain["address"], plain["size"], plain["name"]),
            kind(np.array(distances[::2], np.int64).view(np.uint64) + np.uint64(index_at)),
            kind(named["address"] + named["size"], is_entry=False),
            kind([load.address for load in file.loads], is_entry=False),
            kind([*section_starts, *section_starts + section_sizes], is_entry=False),
        ]
    )
    starts, firsts = np.unique(bounds["address"], return_index=True)
    is_kept = np.zeros(len(starts), bool)
    for load in file.loads:
        is_kept |= load.is_code & (starts - load.address < load.file_size)
    for table in tables:
        is_kept &= (starts == table.address) | (starts - table.address >= table.size)
    return bounds[firsts[is_kept]]


def _plainest_aliases(symbols: Symbols) -> Symbols:
    """Of aliases, the least obscure is the one that programs use: malloc, not __libc_malloc."""
    _, groups, counts = np.unique(symbols["address"], return_inverse=True, return_counts=True)
    has_alias = counts[groups] > 1
    aliases = symbols[has_alias]
    names = aliases["name"].tolist()
    order = np.lexsort(
        (
            list(map(len, names)),
            [len(name) - len(name.lstrip(b"_")) for name in names],
            [name.startswith(b"__GI_") for name in names],
            aliases["binding"] == elf.LOCAL,
            aliases["size"] == 0,
        )
    )
    _, firsts = np.unique(aliases["address"][order], return_index=True)
    return np.concatenate([symbols[~has_alias], aliases[order[firsts]]])


def _join_cold_parts(ranges: CodeRanges) -> None:
    """Gives the unlikely code that compilers move away back to its function."""
    names = ranges["symbol"].tolist()
    matches = ((i, _COLD.fullmatch(name)) for i, name in enumerate(names) if b".cold" in name)
    functions = {index: match[1] for index, match in matches if match}
    if functions:
        uses, indices = Counter(names), {name: index for index, name in enumerate(names)}
        parts = [index for index, function in functions.items() if uses[function] == 1]
        ranges["owner"][parts] = [indices[functions[index]] for index in parts]
        ranges["is_entry"][parts] = False

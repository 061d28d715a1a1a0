"""Reads what cpuscope needs of a 64-bit little-endian ELF file.

pyelftools is slow to import, and takes seconds over a large symbol table while the program waits.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<6s10xH6xQQQ8xH2xHH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SECTION = struct.Struct("<IIQQQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")
_SYMBOL_ROW = {"name": "<u4", "info": "u1", "": "u1", "section": "<u2", "at": "<u8", "size": "<u8"}
_RELOCATABLE = 1
_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
# DT_HASH, DT_STRTAB, DT_GNU_HASH, DT_VERSYM and DT_VERNEED
_DT_TABLES = (4, _DT_STRTAB, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFE)
_LOAD, _DYNAMIC, _NOTE, _FRAME_INDEX = 1, 2, 4, 0x6474E550
_SYMBOL_TABLES, _NO_BITS = (2, 11), 8
_BUILD_ID = 3
# Version 1; a 4-byte count; entries of two 4-byte offsets from the index. All linkers write this.
_USUAL_FRAME_INDEX = b"\x01\x1b\x03\x3b"
_FIRST_SPECIAL_SECTION = 0xFF00

NO_TYPE, VARIABLE, FUNCTION, INDIRECT_FUNCTION = 0, 1, 2, 10
LOCAL, GLOBAL, WEAK = range(3)


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & 1)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & 2)


class Section(NamedTuple):
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    address: int
    size: int
    name: bytes
    type: int
    binding: int


#: An array with the fields of `Symbol`, since a compiler has hundreds of thousands.
Symbols: TypeAlias = "NDArray[np.void]"
SYMBOL_FIELDS = list(zip(Symbol._fields, ("u8", "u8", "O", "u1", "u1"), strict=True))


class Elf:
    """Raises ValueError, here or later, where the file is no ELF file or is damaged."""

    def __init__(self, file: BinaryIO, loaded_at: int = 0) -> None:
        """`loaded_at` is for an image that was copied from memory, which has no sections."""
        self._file, self._size, self._loaded_at = file, file.seek(0, 2), loaded_at
        magic, kind, entry, *tables = _HEADER.unpack(self._read(0, _HEADER.size))
        segments_at, sections_at, segment_count, section_count, names_index = tables
        if magic != MAGIC + b"\x02\x01":
            raise ValueError("it is not a 64-bit ELF file")
        self.entry: int = entry
        self._is_relocatable = kind == _RELOCATABLE
        table = self._read(segments_at, segment_count * _SEGMENT.size)
        self._segments = list(map(Segment._make, _SEGMENT.iter_unpack(table)))
        self.loads = [segment for segment in self._segments if segment.type == _LOAD]
        # The loader needs no sections, so a program that runs may have lost or garbled them.
        has_sections = not loaded_at and sections_at + section_count * _SECTION.size <= self._size
        table = self._read(sections_at, section_count * _SECTION.size) if has_sections else b""
        rows = list(_SECTION.iter_unpack(table))
        self._sections = [Section(*row[1:]) for row in rows]
        names = self.contents(self._sections[names_index]) if names_index < len(rows) else b""
        self.sections = {
            _string_at(names, row[0]): section
            for row, section in zip(rows, self._sections, strict=True)
        }

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise ValueError("it is cut short or damaged")
        self._file.seek(offset)
        return self._file.read(size)

    def contents(self, section: Section | None) -> bytes:
        is_empty = section is None or section.type == _NO_BITS
        return b"" if is_empty or section is None else self._read(section.offset, section.size)

    @property
    def has_dwarf(self) -> bool:
        found = (self.sections.get(name) for name in (b".debug_info", b".zdebug_info"))
        return any(section and section.type != _NO_BITS for section in found)

    @property
    def may_have_split_dwarf(self) -> bool:
        """Split DWARF keeps its addresses in this section. So does all of LLVM's DWARF 5."""
        return b".debug_addr" in self.sections

    def build_id(self) -> bytes:
        named = self.contents(self.sections.get(b".note.gnu.build-id"))
        segments = (s for s in self._segments if s.type == _NOTE and not self.sections)
        for notes in [named, *(self._read(s.offset, s.file_size) for s in segments)]:
            at = 0
            while at + 12 <= len(notes):
                name_size, size, kind = struct.unpack_from("<III", notes, at)
                start = at + 12 + (name_size + 3 & ~3)
                if kind == _BUILD_ID and notes[at + 12 : start] == b"GNU\0":
                    return notes[start : start + size]
                at = start + (size + 3 & ~3)
        return b""

    def data_at(self, address: int, size: int) -> bytes:
        return self._read(self.offset_of(address, size), size)

    def offset_of(self, address: int, size: int) -> int:
        for load in self.loads:
            if 0 <= address - load.address <= load.file_size - size:
                return address - load.address + load.offset
        raise ValueError("a symbol lies outside its data")

    def _symbol_tables(self, only_exported: bool = False) -> Iterator[tuple[bytes, Section]]:
        """Each with its strings."""
        for section in self._sections:
            kinds = _SYMBOL_TABLES[only_exported:]
            if section.type in kinds and section.link < len(self._sections):
                yield self.contents(self._sections[section.link]), section
        if not self._sections:
            yield from self._dynamic_symbol_table()

    def _dynamic_symbol_table(self) -> Iterator[tuple[bytes, Section]]:
        for segment in self._segments:
            if segment.type != _DYNAMIC:
                continue
            tags = dict(
                struct.iter_unpack("<QQ", self._read(segment.offset, segment.file_size & -16))
            )
            if {_DT_SYMTAB, _DT_STRTAB, _DT_STRSZ} <= tags.keys() and self.loads:
                # The loader has relocated these in memory. Only a hash table has the number of
                # symbols, but linkers put one of the other tables right after them.
                shift = self._loaded_at - self.loads[0].address if self._loaded_at else 0
                shift *= tags[_DT_SYMTAB] >= self._loaded_at
                start = tags[_DT_SYMTAB]
                end = min(
                    (tags[tag] for tag in _DT_TABLES if tags.get(tag, 0) > start), default=start
                )
                offset = self.offset_of(start - shift, end - start)
                names = self.data_at(tags[_DT_STRTAB] - shift, tags[_DT_STRSZ])
                yield names, Section(0, 0, 0, offset, end - start, 0)

    def _rows_of(self, table: Section) -> bytes:
        rows = self.contents(table)
        return rows[: len(rows) - len(rows) % _SYMBOL.size]

    def symbols(self) -> Symbols:
        """Those that it defines, without their versions."""
        import numpy as np  # `stat` reads ELF files too, and has no other use for NumPy.

        parts = [np.empty(0, SYMBOL_FIELDS)]
        for names, table in self._symbol_tables():
            rows = np.frombuffer(self._rows_of(table), list(_SYMBOL_ROW.items()))
            is_defined = (rows["section"] > 0) & (rows["section"] < _FIRST_SPECIAL_SECTION)
            rows, names = rows[is_defined & (rows["name"] > 0)], names.replace(b"@", b"\0")
            parts.append(found := np.empty(len(rows), SYMBOL_FIELDS))
            found["address"], found["size"] = rows["at"], rows["size"]
            found["name"] = [_string_at(names, start) for start in rows["name"].tolist()]
            found["binding"], found["type"] = np.divmod(rows["info"], 16)
            if self._is_relocatable:
                bases = np.array([*(each.address for each in self._sections), 0], np.uint64)
                found["address"] += bases.take(rows["section"], mode="clip")
        return np.concatenate(parts)

    def address_of(self, name: bytes, only_exported: bool = False) -> int | None:
        """Of one symbol, with far less work than `symbols`."""
        for names, table in self._symbol_tables(only_exported):
            if wanted := {at.start() for at in re.finditer(re.escape(name) + b"\0", names)}:
                for name_at, _, section, address, _ in _SYMBOL.iter_unpack(self._rows_of(table)):
                    if name_at in wanted and section:
                        return int(address)
        return None

    def unwind_index(self) -> tuple[int, Sequence[int]]:
        """The index of unwind tables, which stripping leaves in place: its address, and for each
        function in order, the distances from there to its start and to its FDE."""
        for segment in self._segments:
            index = b""
            if segment.type == _FRAME_INDEX:
                index = self._read(segment.offset, segment.file_size)
            if index.startswith(_USUAL_FRAME_INDEX):
                return segment.address, memoryview(index[12:][: (len(index) - 12) & -8]).cast("i")
        return 0, ()


def _string_at(table: bytes, start: int) -> bytes:
    return table[start : table.find(b"\0", start)]

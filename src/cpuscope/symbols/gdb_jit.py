"""Names from the JIT interface of GDB, which LLVM's JIT compilers (numba, Julia, Cling) always use.

The compiler keeps a linked list of ELF images in its own memory, and puts new ones at the front.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterator

from cpuscope.symbols import elf
from cpuscope.symbols.jit_files import JitFunction
from cpuscope.symbols.names import demangled

DESCRIPTOR_SYMBOL = b"__jit_debug_descriptor"
_DESCRIPTOR = struct.Struct("<16xQ")  # the first entry
_ENTRY = struct.Struct("<Q8xQQ")  # the next entry, the image's address and its size
_MAX_IMAGE_BYTES = 256 << 20
_COMPARED_BYTES = 64 << 10


class GdbJitList:
    def __init__(self, pid: int, descriptor_at: int) -> None:
        self.path = f"the code that process {pid} registered with GDB's JIT interface"
        self.problem: str | None = None
        self._pid, self._descriptor_at = pid, descriptor_at
        self._seen: set[tuple[int, int, int]] = set()

    def read_new(self, now: int) -> Iterator[JitFunction]:
        try:
            with open(f"/proc/{self._pid}/mem", "rb", 0) as memory:
                images = list(self._new_images(memory.fileno()))
        except (OSError, OverflowError, struct.error):
            return  # The process has ended, or another of its threads is changing the list.
        for key, image in reversed(images):
            self._seen.add(key)
            try:
                yield from (
                    JitFunction(s.address, s.address + s.size, demangled(s.name), now)
                    for s in map(elf.Symbol._make, elf.Elf(io.BytesIO(image)).symbols().tolist())
                    if s.type == elf.FUNCTION
                )
            except ValueError as error:
                self.problem = f"cannot read the symbols of some of it: {error}"

    def _new_images(self, memory: int) -> Iterator[tuple[tuple[int, int, int], bytes]]:
        [entry] = _DESCRIPTOR.unpack(os.pread(memory, _DESCRIPTOR.size, self._descriptor_at))
        visited = set()
        while entry and entry not in visited:
            visited.add(entry)
            entry, address, size = _ENTRY.unpack(os.pread(memory, _ENTRY.size, entry))
            if size > _MAX_IMAGE_BYTES:
                return
            # Another image may take the place of one that was freed. Its symbols are at its end.
            tail = min(size, _COMPARED_BYTES)
            key = address, size, zlib.crc32(os.pread(memory, tail, address + size - tail))
            if key in self._seen:
                return
            yield key, os.pread(memory, size, address)

"""Whether the engine can run on this machine, and its instruction set's modules."""

import functools
import importlib
import importlib.util
import os
from types import ModuleType

#: Each has a package here, and a folder in native/runtime.
INSTRUCTION_SETS = ("x86_64", "aarch64")


def unavailable_reason() -> str | None:
    processor = os.uname().machine
    if processor not in INSTRUCTION_SETS:
        return f"the engine translates {' and '.join(INSTRUCTION_SETS)} code, not {processor}"
    if importlib.util.find_spec("cpuscope._runtime") is None:
        return "the engine's runtime was not built; reinstall cpuscope"
    return None


@functools.cache
def port_module(name: str) -> ModuleType:
    """`translator`, with a `Translator`, or `tracee`."""
    return importlib.import_module(f"cpuscope.backends.engine.{os.uname().machine}.{name}")

"""The supervisor's part in a reproducible run. The rest is native/runtime/reproducible.c."""

import contextlib
import ctypes
import itertools
import os
import resource
from collections.abc import Iterator, Sequence

from cpuscope._abi import protocol
from cpuscope._util.child import HeldChild
from cpuscope._util.command import environment
from cpuscope.backends.engine.reader import WORKERS_VARIABLE
from cpuscope.errors import CpuscopeError

_NO_ADDRESS_RANDOMIZATION = 0x0040000
_LARGEST_HARMLESS_STACK_LIMIT = 64 << 20
_UNFIXED = {
    protocol.CS_UNFIXED_CLOCK: "the clock",
    protocol.CS_UNFIXED_PROCESS_ID: "its process id",
    protocol.CS_UNFIXED_DIRECTORY: "the working directory's name",
    protocol.CS_UNFIXED_HOST_FILES: "files in /proc or /sys",
    protocol.CS_UNFIXED_SCHEDULING: "threads or child processes",
}


@contextlib.contextmanager
def holding(command: Sequence[str]) -> Iterator[HeldChild]:
    """The command, with fixed addresses and an environment that does not follow the directory."""
    with _temporary_folder() as folder:
        variables = {"PYTHONHASHSEED": "0", **environment(), "TMPDIR": folder}
        # A shell sets `_` to cpuscope's path, or taskset's.
        for name in "PWD", "OLDPWD", "_", WORKERS_VARIABLE:
            variables.pop(name, None)
        with _without_address_randomization():
            child = HeldChild(command, variables)
        with child:
            yield child


@contextlib.contextmanager
def fixed_layout(pid: int) -> Iterator[None]:
    """For the length of an exec. The kernel puts every mapping lower under a large stack limit."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            soft, hard = resource.prlimit(pid, resource.RLIMIT_STACK)
            if not 0 <= soft <= _LARGEST_HARMLESS_STACK_LIMIT:
                resource.prlimit(pid, resource.RLIMIT_STACK, (_LARGEST_HARMLESS_STACK_LIMIT, hard))
                stack.enter_context(contextlib.suppress(ProcessLookupError))
                stack.callback(resource.prlimit, pid, resource.RLIMIT_STACK, (soft, hard))
        yield


def unfixed(control: protocol.cs_control) -> list[str]:
    """What the run has used that can make its counts differ."""
    return [words for bit, words in _UNFIXED.items() if control.unfixed & bit]


@contextlib.contextmanager
def _without_address_randomization() -> Iterator[None]:
    personality = ctypes.CDLL(None).personality
    usual = personality(0xFFFF_FFFF)
    if personality(usual | _NO_ADDRESS_RANDOMIZATION) < 0:
        raise CpuscopeError(
            "a reproducible run needs address randomisation off, and the system refused; in a "
            "container, allow the personality call (docker run --security-opt seccomp=unconfined)"
        )
    try:
        yield
    finally:
        personality(usual)


@contextlib.contextmanager
def _temporary_folder() -> Iterator[str]:
    """Runs draw the same random names, so each that overlaps another gets a folder of its own.

    The first keeps the usual folder, under a name as long as the others', so that all count alike.
    """
    import socket  # Other runs import this module too.

    base = os.environ.get("TMPDIR") or "/tmp"
    with socket.socket(socket.AF_UNIX) as claim:
        try:
            claim.bind(b"\0cpuscope-reproducible")  # It is released however cpuscope ends.
            own = None
        except OSError:
            own = next(filter(_is_made, (f"{base}/cs-{n:03x}" for n in itertools.count())))
        try:
            yield own or f"{base}/./././"
        finally:
            if own:
                with contextlib.suppress(OSError):  # What the program has left there is the user's.
                    os.rmdir(own)


def _is_made(folder: str) -> bool:
    try:
        os.mkdir(folder, 0o700)
    except FileExistsError:
        return False
    except OSError:
        pass  # The program cannot write there either.
    return True

"""Symbols as people read them."""

import functools
import os
import re

import pycxxfilt

_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\b.*")
_RUST_ESCAPE = re.compile(r"(?:(?<![^:])_)?\$(\w+)\$")
_RUST_SIGNS = dict(zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True))
_NUMBA_TAGS = re.compile(r"\[abi:v\d+\]\[abi:\w+\]")  # a serial number and the compiler's flags
_OPERATOR = re.compile(r"operator(?:<=>|<<=?|>>=?|<=?|>=?|->\*?|\(\))|\(anonymous namespace\)")


def label(path: str) -> str:
    """The path as text that any file can hold."""
    return os.fsencode(path).decode(errors="backslashreplace")


def cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def demangled(symbol: bytes) -> str:
    """C++ and Rust names in full; any other, as it is."""
    name = symbol.decode(errors="backslashreplace")
    try:
        plain = name.startswith(("_Z", "_R")) and pycxxfilt.demangle(name)
    except ValueError:
        return name
    if plain and _RUST_HASH.search(plain):  # Rust's older scheme passes for C++'s.
        return _RUST_ESCAPE.sub(_rust_sign, _RUST_HASH.sub("", plain)).replace("..", "::")
    return _NUMBA_TAGS.sub("", plain) if plain else name


def _rust_sign(escape: re.Match[str]) -> str:
    code = escape[1]
    is_numbered = re.fullmatch("u[0-9a-f]{2,4}", code)
    return chr(int(code[1:], 16)) if is_numbered else _RUST_SIGNS.get(code, escape[0])


@functools.lru_cache(maxsize=4096)
def abridged(name: str) -> str:
    """Without what its template arguments and parameter lists hold: `std::sort<...>(...)`."""
    kept, depth, at = [], 0, 0
    while at < len(name):
        whole = _OPERATOR.match(name, at)
        token = whole[0] if whole else name[at]
        is_empty = token == "(" and name.startswith("()", at)
        if token in ("<", "(") and not is_empty and at:
            kept.append("" if depth else f"{token}...")
            depth += 1
        elif token in (">", ")") and depth:
            depth -= 1
            kept.append("" if depth else token)
        elif not depth:
            kept.append("()" if is_empty else token)
        at += 2 if is_empty else len(token)
    return "".join(kept)

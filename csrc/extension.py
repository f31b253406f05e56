"""Tells cffi how to build this folder as `wildhash.index._scan`. Paths are relative to the project's root."""

import re
from pathlib import Path

from cffi import FFI

FOLDER = Path("csrc")


def declarations(header: str) -> str:
    """A header without its preprocessor lines and C++ guards, which cffi cannot read."""
    text = (FOLDER / header).read_text(encoding="utf-8")
    return re.sub(r"^#ifdef __cplusplus\n.*$|^#.*$", "", text, flags=re.MULTILINE)


builder = FFI()
builder.cdef(declarations("wildhash.h") + declarations("binding.h"))
builder.set_source(
    "wildhash.index._scan",
    '#include "binding.h"',
    sources=sorted(str(path) for path in FOLDER.glob("*.c") if path.name != "example.c"),
    depends=sorted(str(path) for path in FOLDER.glob("*.h")),
    include_dirs=[str(FOLDER)],
    extra_compile_args=["-std=gnu11", "-O3", "-g0", "-pthread", "-fvisibility=hidden"],
    extra_link_args=["-pthread"],
)

"""The NEON inner loops on llvm-mca's model of the Cortex-A72. These are estimates: `pytest -s` prints them."""

import re
from collections import Counter

import pytest

ITERATIONS = 100


@pytest.fixture(scope="module")
def loops(tool, csrc):
    """The instructions from each label to a branch back to it."""
    assembly = tool("aarch64-linux-gnu-gcc", "-O3", "-S", "-o", "-", csrc / "neon.c")
    lines = [line for line in assembly.splitlines() if not re.match(r"\s+\.", line)]
    labels = {line.removesuffix(":"): place for place, line in enumerate(lines)}
    branches = ((labels.get(line.split()[-1], place), place) for place, line in enumerate(lines) if "\t" in line)
    return [lines[start : end + 1] for start, end in branches if start < end]


@pytest.mark.parametrize(
    ("name", "telltales", "count", "codes"),
    [
        ("blocks", ("cnt",), 32, 16),
        ("planes", ("bsl", "bit", "bif"), 14, 128 / 8),  # a query takes 8 turns over 128 codes
    ],
)
def test_a_256_bit_code_takes_few_cycles_and_nothing_spills(loops, tool, tmp_path, name, telltales, count, codes):
    def is_wanted(loop):
        uses = Counter(line.split()[0] for line in loop)
        return sum(uses[telltale] for telltale in telltales) in (count, count + 1) and uses["and"] <= 4

    loop = min(filter(is_wanted, loops), key=len)
    (tmp_path / "loop.s").write_text("\n".join(loop))
    report = tool("llvm-mca", "-mtriple=aarch64", "-mcpu=cortex-a72", f"-iterations={ITERATIONS}", tmp_path / "loop.s")
    cycles = int(re.search(r"Total Cycles: +(\d+)", report)[1]) / ITERATIONS / codes
    print(f"{name}: {cycles:.1f} cycles a code")
    assert cycles < 4.5
    assert not [line for line in loop if "[sp" in line]

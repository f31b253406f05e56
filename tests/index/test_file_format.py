"""A reader written from docs/index.md alone."""

import functools
import struct

import numpy as np
import pytest

from wildhash.index import HammingIndex


def mix(state, word):
    state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
    return (state << 31 | state >> 33) % 2**64


def checksum(data, seed=0):
    chains = list(range(1, 9))
    for i, (word,) in enumerate(struct.iter_unpack("<Q", data)):
        chains[i % 8] = mix(chains[i % 8], word)
    for chain in chains:
        seed = mix(seed, chain)
    return seed


def from_blocks(section, size):
    return np.frombuffer(section, "<u4").reshape(-1, -(-size // 4), 16).transpose(0, 2, 1).copy().view(np.uint8)


@pytest.mark.parametrize(("count", "noise"), [(40_000, 0.5), (66_000, 0.02)], ids=["flat", "clustered"])
def test_the_file_is_as_documented(tmp_path, count, noise):
    random = np.random.default_rng(0)
    bits = (random.random((50, 56)) < 0.5)[np.arange(count) % 50] ^ (random.random((count, 56)) < noise)
    codes = np.packbits(bits, axis=1)
    index = HammingIndex(codes)
    index.remove([5])
    index.save(tmp_path / "index", b"heron")
    file = (tmp_path / "index").read_bytes()

    *fields, blocks, clusters, has_ids, _, tag_size, tag, of_directory, of_header = struct.unpack_from(
        "<8s9I32s36x2Q", file
    )
    assert (*fields, has_ids, tag[:tag_size]) == (b"WILDHASH", 1, 7, count - 1, count, 1, b"heron")
    assert bool(clusters) == (noise < 0.5)
    assert of_header == checksum(file[:120] + bytes(8))

    all_lines, planes = -(-(count - 1) // 512), 56 + 6 + 1
    lines = -(-all_lines // -(-all_lines // 65)) | 1
    page, block = (256, 16 * 8) if clusters else (32 * lines, 2 * planes)
    sizes = [8 * clusters, 4 * clusters + 4, 2 * blocks] if clusters else [0, 0, 0]
    sizes += [8 * -(-blocks // page), 64 * blocks, block * blocks]
    edges = np.cumsum([128] + [-(-size // 64) * 64 for size in sizes])
    centres, starts, radii, sums, ids, stored = (file[at : at + size] for at, size in zip(edges, sizes, strict=False))
    assert edges[-1] == len(file)
    assert of_directory == checksum(file[128 : edges[4]])
    parts = [stored[: page * 64], stored[blocks * 64 :][: page * 64]] if clusters else [stored[: page * block]]
    of_page = functools.reduce(lambda seed, part: checksum(part, seed), parts, checksum(ids[: page * 64]))
    assert struct.unpack_from("<Q", sums)[0] == of_page

    ids = np.frombuffer(ids, "<u4")
    full = ids != 0xFFFFFFFF
    if clusters:
        slots = np.frombuffer(stored, "<u4").reshape(2, -1).T.copy().view(np.uint8).reshape(-1, 16, 8)
        of_blocks = np.repeat(from_blocks(centres, 7).reshape(-1, 1, 8), np.diff(np.frombuffer(starts, "<u4")), axis=0)
        distances = np.unpackbits(slots ^ of_blocks, axis=2).sum(axis=2) * full.reshape(-1, 16)
        np.testing.assert_array_equal(np.frombuffer(radii, "<u2"), distances.max(axis=1))
        slots = slots.reshape(-1, 8)
    else:
        slabs = np.unpackbits(
            np.frombuffer(stored, np.uint8).reshape(-1, planes, 64 * lines), axis=2, bitorder="little"
        )
        slots = np.packbits(slabs.transpose(0, 2, 1), axis=2, bitorder="little").reshape(-1, 8)
        np.testing.assert_array_equal(slots[full, 7], (~bits[ids[full]]).sum(axis=1))
    assert sorted(ids[full]) == [id for id in range(count) if id != 5]
    np.testing.assert_array_equal(slots[full, :7], codes[ids[full]])

"""Every kernel, through the whole search, against NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)


def nearest(bits, query_bits, k, mask, weights=1):
    distances = ((bits != query_bits) * weights).sum(axis=1)
    ids = np.flatnonzero(mask)[np.argsort(distances[mask], kind="stable")[:k]]
    return distances[ids], ids


@st.composite
def cases(draw):
    random = np.random.default_rng(draw(seeds))
    size = draw(st.sampled_from([16, 32, 64]) | st.integers(1, 70))
    count = draw(st.integers(0, 40) | st.integers(41, 3000))
    # Few kinds and little noise make ties. Bits that are all alike reach the largest distance.
    kinds = random.random((draw(st.sampled_from([1, 3, 50])), 8 * size)) < draw(st.sampled_from([0, 0.5, 0.5]))
    noise = draw(st.sampled_from([0, 0.01, 0.1, 0.5]))
    bits = kinds[random.integers(len(kinds), size=count + 13)] ^ (random.random((count + 13, 8 * size)) < noise)
    bits[count] ^= True
    mask, allowed = np.ones(count, bool), None
    if (share := draw(st.sampled_from([None, None, 0, 0.01, 0.5]))) is not None:
        mask = random.random(count) < share
        allowed = np.packbits(mask, bitorder="little")[: draw(st.sampled_from([None, None, 2]))]
        mask[8 * len(allowed) :] = False
    removed = np.flatnonzero(random.random(count) < draw(st.sampled_from([0, 0, 0.3])))
    mask[removed] = False
    return SimpleNamespace(
        bits=bits[:count],
        queries=bits[count:][: draw(st.sampled_from([1, 2, 13]))],
        layout=(np.packbits(bits[:count], axis=1), draw(st.sampled_from([0, 16, 48])), removed),
        k=draw(st.integers(0, 20) | st.integers(21, 400) | st.just(count + 3)),
        mask=mask,
        allowed=allowed,
        random=random,
    )


@quick
@given(case=cases())
def test_search_equals_numpy(kernel, index_file, case):
    found = kernel.search(index_file(*case.layout), np.packbits(case.queries, axis=1), case.k, case.allowed)
    for query, *row in zip(case.queries, *found, strict=True):
        np.testing.assert_array_equal(row, nearest(case.bits, query, case.k, case.mask))


@quick
@given(case=cases())
def test_shortlist_equals_numpy(kernel, index_file, case):
    weights = case.random.integers(0, 16, case.bits.shape[1])
    weights[0] = 15  # so that rounding the logits to 16 levels changes nothing
    logits = np.where(case.queries[0], weights, -weights).astype(np.float32) / 4
    ids = kernel.shortlist(index_file(*case.layout), logits, case.k, case.allowed)
    _, ranking = nearest(case.bits, case.queries[0], None, case.mask, weights)
    if case.layout[1] and case.k < len(ranking):  # only the nearest clusters need be visited
        assert len(ids) == case.k
        np.testing.assert_array_equal(ids, ranking[np.isin(ranking, ids)])
    else:
        np.testing.assert_array_equal(ids, ranking[: case.k])


@quick
@given(seed=seeds, dimensions=st.sampled_from([512, 768]) | st.integers(1, 150), count=st.integers(0, 600))
def test_rerank_equals_numpy(kernel, seed, dimensions, count):
    random = np.random.default_rng(seed)
    rows, scales = random.integers(0, 256, (20, dimensions + 8), np.uint8), random.random(20, np.float32)
    rows[:, -8:-4] = scales[:, None].view(np.uint8)
    query, ids = random.standard_normal(dimensions, np.float32), random.integers(20, size=count)
    expected = scales[ids] * (rows[ids, :-8].view(np.int8) @ query.astype(float))
    np.testing.assert_allclose(kernel.rerank(query, rows, ids), expected, rtol=1e-5, atol=2e-3)


@pytest.mark.parametrize("size", [31, 32, 33, 64, 127, 128, 1024, 8000])
def test_counts_do_not_overflow_when_every_bit_differs(kernel, index_file, size):
    codes = np.zeros((20, size), np.uint8)
    codes[7, -1] = 1
    file = index_file(codes)
    distances, ids = kernel.search(file, np.full((1, size), 255, np.uint8), 2)
    assert (distances.tolist(), ids.tolist()) == ([[8 * size - 1, 8 * size]], [[7, 0]])
    assert kernel.shortlist(file, np.ones(8 * size, np.float32), 3).tolist() == [7, 0, 1]


@pytest.mark.parametrize("queries", [1, 13])
@pytest.mark.parametrize("size", [1, 64, 65, 128, 300])
def test_counts_do_not_overflow_when_a_query_reads_the_most_planes(kernel, index_file, size, queries):
    query = np.arange(8 * size) % 2 == 0
    bits = np.array([query, ~query, query | True, query & False, np.arange(8 * size) > 0])
    found = kernel.search(index_file(np.packbits(bits, axis=1)), np.packbits([query] * queries, axis=1), 5)
    np.testing.assert_array_equal(np.array(found)[:, -1], nearest(bits, query, 5, np.ones(5, bool)))


def test_threads_share_the_slabs_of_a_large_batch(kernel, index_file):
    codes = np.random.default_rng(0).integers(0, 256, (540_000, 4), np.uint8)
    bits, found = np.unpackbits(codes, axis=1), kernel.search(index_file(codes), codes[-13:], 300, threads=2)
    np.testing.assert_array_equal(np.array(found)[:, -1], nearest(bits, bits[-1], 300, bits[:, 0] < 2))


@pytest.mark.parametrize("queries", [1, 3, 70])
@pytest.mark.parametrize("centres", [0, 64])
def test_threads_change_nothing(kernel, index_file, centres, queries):
    codes = np.random.default_rng(0).integers(0, 256, (70_000, 32), np.uint8)
    file = index_file(codes, centres)
    alone, shared = (kernel.search(file, codes[:queries], 200, threads=threads) for threads in (1, 4))
    np.testing.assert_array_equal(alone, shared)
    bits = np.unpackbits(codes, axis=1)
    np.testing.assert_array_equal(np.array(shared)[:, -1], nearest(bits, bits[queries - 1], 200, bits[:, 0] < 2))


@pytest.mark.parametrize("queries", [1, 3, 13])
@pytest.mark.parametrize("ones", [0.3, 0.7])
def test_a_flat_index_larger_than_the_cache_equals_numpy(kernel, index_file, ones, queries):
    random = np.random.default_rng(0)
    codes, query = random.integers(0, 256, (140_001, 32), np.uint8), random.random(256) < ones
    file, bits, everything = index_file(codes), np.unpackbits(codes, axis=1), np.ones(len(codes), bool)
    distances, ids = kernel.search(file, np.packbits([query] * queries, axis=1), 400)
    np.testing.assert_array_equal([distances[-1], ids[-1]], nearest(bits, query, 400, everything))
    if queries == 1:
        weights = np.arange(256, dtype=np.uint8) % 16
        shortlist = kernel.shortlist(file, np.float32(np.where(query, 1, -1) * weights), 400)
        np.testing.assert_array_equal(shortlist, nearest(bits, query, 400, everything, weights)[1])


@pytest.mark.parametrize("queries", [1, 13])
def test_a_misleading_sample_does_not_cut_the_results_short(kernel, index_file, queries):
    """The first codes are always sampled, and here are the only near ones."""
    codes = np.full((9000, 8), 255, np.uint8)
    codes[:100] = 0
    distances, ids = kernel.search(index_file(codes), codes[:queries], 200)
    assert ids.tolist() == [list(range(200))] * queries
    assert distances.tolist() == [[0] * 100 + [64] * 100] * queries

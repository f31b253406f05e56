"""Filters and bursts, on ready-made embeddings."""

import math
import shutil
from datetime import date, datetime, timedelta
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildhash import Filter, Library, Query, WildhashError
from wildhash.catalog import Catalog, Content, FileRecord, Pin, Stamp, group_bursts
from wildhash.model import pack

NOON = datetime(2024, 5, 1, 12)
TARGET = np.eye(64, dtype=np.float32)[0]
NUMBERS = count()


def frame(when=None, folder="/card", name="IMG_", card=1, **facts):
    number, when = next(NUMBERS), when.isoformat() if isinstance(when, date) else when
    content = Content(b"%d" % number, captured_at=when, **facts)
    return FileRecord(f"{folder}/{name}{number % 100_000:05}.JPG", Stamp(0, 0, 0), content, card)


def after(seconds):
    return NOON + timedelta(seconds=seconds)


@pytest.fixture
def fill(library, tiny):
    """Append frames that score about `closeness` for the `query` fixture."""

    def fill(frames, closeness=0.5, folder=library.folder):
        noise = np.random.default_rng(next(NUMBERS)).standard_normal((len(frames), 64), np.float32) / 8
        rows = closeness * TARGET + (1 - closeness) * noise
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        with Catalog(folder, create=True) as catalog:
            if not catalog.pinned():
                catalog.pin(Pin.of(tiny))
            catalog.append(frames, rows, pack(tiny.photo_logits(rows)))
        return [one.path for one in frames]

    return fill


@pytest.fixture
def query(tiny):
    return Query(TARGET, tiny.photo_logits(TARGET[None])[0])


def paths(rows):
    return sorted(str(row.path) for row in rows)


def sizes(hits):
    return sorted(hit.frames for hit in hits)


def test_filter_applies_before_top_k(library, fill, query):
    fill([frame(datetime(2024, 6, 1) + timedelta(minutes=minute)) for minute in range(10_000)], 0.9)
    may = fill([frame(datetime(2024, 5, day)) for day in range(1, 6)], 0)
    assert paths(library.search(query, 5, Filter(months=5))) == may


def kilometres(a, b):
    points = [np.radians(place) for place in (a, b)]
    a, b = ([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)] for lat, lon in points)
    return 6371 * math.acos(min(1, np.dot(a, b)))


def test_search_and_list_agree_with_plain_python(library, fill, query):
    random = np.random.default_rng(0)
    times = [datetime(1969, 6, 1) + timedelta(minutes=int(minute)) for minute in random.integers(0, 10**6, 300)]
    places = np.round(random.uniform((-89, -180), (89, 180), (300, 2)), 3).tolist()
    frames = [frame(when, latitude=lat, longitude=lon) for when, (lat, lon) in zip(times, places, strict=True)]
    fill([*frames, frame()])
    moments, clocks = st.sampled_from(times), st.sampled_from([when.time() for when in times])
    months = st.integers(1, 12)
    conditions = st.one_of(
        moments.map(lambda at: ({"after": at}, lambda when, _: when >= at)),
        moments.map(lambda at: ({"before": at}, lambda when, _: when < at)),
        moments.map(lambda at: ({"before": at.date()}, lambda when, _: when.date() < at.date())),
        st.lists(clocks, min_size=2, max_size=2, unique=True).map(
            lambda ends: (
                {"hours": "{:%H:%M}-{:%H:%M}".format(*ends)},
                lambda when, _: (min(ends) <= when.time() < max(ends)) == (ends[0] < ends[1]),
            )
        ),
        st.tuples(months, months).map(
            lambda ends: (
                {"months": "{}-{}".format(*ends)},
                lambda when, _: (when.month - ends[0]) % 12 <= (ends[1] - ends[0]) % 12,
            )
        ),
        st.tuples(st.sampled_from(places), st.sampled_from([1, 900, 5000, 30_000])).map(
            lambda near: ({"near": (*near[0], near[1])}, lambda _, place: kilometres(place, near[0]) <= near[1])
        ),
    )

    @settings(max_examples=60)
    @given(conditions)
    def check(condition):
        where, holds = Filter(**condition[0]), condition[1]
        expected = sorted(one.path for one, *facts in zip(frames, times, places, strict=True) if holds(*facts))
        assert paths(library.list(where)) == paths(library.search(query, 1000, where, every_frame=True)) == expected

    check()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (Filter(hours="22:00-04:00"), [0, 1]),
        (Filter(hours="0-24"), [0, 1, 2]),
        (Filter(months="nov-feb"), [0, 1, 3]),
        (Filter(months="3,12", hours="4-5"), [2]),
        (Filter(after="2024", before="2024-03"), [1, 3]),
        (Filter(under="/a"), [0, 1]),
        (Filter(under=["/a/b", "/ab"]), [1, 2]),
        (Filter(kind="Video"), [3]),
        (Filter(camera="h1"), [0]),
        (Filter(card=2), [2]),
        (Filter(near="0,179.999,1"), [1]),
    ],
)
def test_each_filter_and_ranges_that_wrap(library, fill, query, where, expected):
    frames = [
        frame("2023-11-01T22:00:00", "/a", camera="RECONYX #H1"),
        frame("2024-02-29T03:59:59", "/a/b", latitude=0, longitude=-179.999),
        frame("2024-03-01T04:00:00", "/ab", card=2),
        frame("2024-01-01", "/c", kind="video"),
    ]
    added = fill([*frames, frame(folder="/d")])
    assert paths(library.search(query, where=where)) == paths(library.list(where)) == [added[at] for at in expected]


def test_a_window_is_filtered_at_its_own_moment(library, fill, query):
    fill([frame("2024-05-31T23:00:00", kind="sound")])
    with Catalog(library.folder) as catalog, catalog.database.transaction(write=True) as connection:
        connection.execute("UPDATE observations SET start_s = 7200, end_s = 7203")
    assert [hit.start_s for hit in library.search(query, where=Filter(months=6, hours="1-2"))] == [7200]
    assert library.search(query, where=Filter(months=5)) == []


@pytest.mark.parametrize(
    "conditions",
    [
        {"hours": "22"},
        {"hours": "8-8"},
        {"hours": "22-25"},
        {"months": "13"},
        {"near": "1,2"},
        {"near": "91,2,3"},
        {"kind": "image"},
        {"after": "2024-05-01T00:00Z"},
        {"after": "2024-05-01", "before": "2024-05-01"},
    ],
)
def test_bad_filter_is_refused(conditions):
    with pytest.raises(WildhashError):
        Filter(**conditions)


def test_a_burst_gives_its_best_frame_and_can_be_opened(library, fill, query):
    burst = fill([frame(after(10 * step)) for step in (2, 0, 1, 3)])
    fill([frame(after(3600))], 0)
    best, other = library.search(query)
    assert (best.frames, other.frames) == (4, 1)
    assert best == library.search(query, every_frame=True)[0]
    assert [str(row.path) for row in library.burst(best.id)] == [burst[at] for at in (1, 2, 0, 3)]
    assert sizes(library.search(query, burst_gap=5)) == [1] * 5
    assert sizes(library.search(query, burst_gap=3600)) == [5]
    with pytest.raises(WildhashError, match="no observation 99"):
        library.burst(99)


@pytest.mark.parametrize(
    "other", [{"folder": "/other"}, {"card": 2}, {"camera": "#B"}, {"name": "cam2_"}, {"kind": "video"}], ids=str
)
def test_different_cameras_are_never_merged(library, fill, query, other):
    fill([frame(NOON), frame(NOON, **other), frame(after(1))])
    assert sizes(library.search(query)) == [1, 2]


@pytest.mark.parametrize("when", [None, "2024-05-01"])
def test_frames_with_no_time_of_day_are_never_grouped(library, fill, query, when):
    fill([frame(when) for _ in range(3)])
    assert sizes(library.search(query)) == [1, 1, 1]


def test_a_time_lapse_is_not_one_endless_burst(library, fill, query):
    fill([frame(after(10 * step)) for step in range(360)])
    assert sizes(library.search(query)) == [60] * 6


def test_long_bursts_do_not_crowd_out_the_rest(library, fill, query):
    fill([frame(after(step // 50)) for step in range(10_000)], 0.9)
    fill([frame() for _ in range(20)], 0)
    assert sizes(library.search(query, 15)) == [1] * 14 + [10_000]


def test_pages_lose_and_repeat_nothing_among_ties(library, fill, query):
    fill([frame(after(3600 * (step // 3))) for step in range(300)], 1)
    pages = [hit.id for offset in range(0, 120, 30) for hit in library.search(query, 30, offset=offset)]
    assert pages == list(range(0, 300, 3))


def test_open_library_sees_bursts_join_and_part(library, fill, query):
    where = Filter(after=NOON)
    fill([frame(after(0)), frame(after(50))])
    assert sizes(library.search(query, where=where)) == [1, 1]
    [bridge] = fill([frame(after(25))])
    assert sizes(library.search(query, where=where)) == [3]
    library.forget(bridge)
    assert sizes(library.search(query, where=where)) == [1, 1]


@pytest.mark.parametrize("position", [0, 8, 16, 24, 40, 110, -900, -10, None])
def test_damaged_columns_are_rebuilt_unasked(library, fill, query, position):
    fill([frame(after(20 * step**2)) for step in range(200)])
    before = library.search(query, 200, Filter(after=after(99)))
    library.close()
    content = bytearray((library.folder / "columns.bin").read_bytes())
    content[position or 0] ^= 0x41
    (library.folder / "columns.bin").write_bytes(content if position is not None else content[:500])
    assert library.search(query, 200, Filter(after=after(99))) == before


def test_columns_from_a_copy_that_grew_apart_are_not_trusted(library, tiny, fill, query, tmp_path):
    fill([frame(NOON)])
    copy = shutil.copytree(library.folder, tmp_path / "copy")
    fill([frame(after(1))])
    fill([frame(after(3600))], folder=copy)
    assert sizes(library.search(query)) == [2]
    shutil.copy(library.folder / "columns.bin", copy)
    with Library(copy, tiny) as copied:
        assert sizes(copied.search(query)) == [1, 1]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-200, 200))), st.integers(0, 60))
def test_frames_share_a_burst_exactly_when_no_long_pause_parts_them(frames, gap):
    cameras, seconds = np.array(frames, int).reshape(-1, 2).T
    firsts, counts = group_bursts(cameras, seconds, gap)
    for a, b in np.ndindex(len(frames), len(frames)):
        low, high = sorted(seconds[[a, b]])
        between = np.sort(seconds[(cameras == cameras[a]) & (seconds >= low) & (seconds <= high)])
        assert (firsts[a] == firsts[b]) == (cameras[a] == cameras[b] and (np.diff(between) <= gap).all())
    assert counts.tolist() == [np.sum(firsts == first) for first in firsts]

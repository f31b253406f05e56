import pytest

from wildhash import Filter, WildhashError

CAPTURES = [
    ("pond", "lion", "01 23:59:50"),
    ("pond", "lion", "02 00:00:05"),  # the same burst
    ("pond", "lion", "01 06:00:00"),
    ("pond", "empty forest", "03 12:00:00"),
    ("ridge", "red fox", "02 03:00:00"),
]


@pytest.fixture
def survey(named, zoo, tmp_path):
    for seed, (site, subject, time) in enumerate(CAPTURES, 1):
        zoo.photo(tmp_path / f"card/{site}/{seed}.png", subject, seed=seed, taken=f"2024:05:{time}")
    named.add(tmp_path / "card")
    (tmp_path / "card/marsh").mkdir()
    (table := tmp_path / "sites.csv").write_text(
        "site,folder,start,end\npond,card/pond,,\nridge,card/ridge,2024-05-01,2024-05-02\n"
        "marsh,card/marsh,2024-05-04,2024-05-04\n"
    )
    named.import_sites(table)
    return named


def cells(counts):
    return [(count.site, count.day[-2:], count.events) for count in counts]


def test_events_are_counted_once_with_zeros_where_a_device_ran(survey):
    counts = survey.summary(["Löwe", "lion"])
    assert {count.species for count in counts} == {"Panthera leo"}
    pond = [("pond", "01", 2), ("pond", "02", 0), ("pond", "03", 0)]
    assert cells(counts) == [("marsh", "04", 0), *pond, ("ridge", "01", 0), ("ridge", "02", 0)]


def test_filters_and_the_burst_gap_apply(survey):
    where = Filter(site="pond", before="2024-05-03")
    assert cells(survey.summary("lion", where, burst_gap=5)) == [("pond", "01", 2), ("pond", "02", 1)]
    assert [count.events for count in survey.summary("lion", Filter(site="pond", hours="5-7"))] == [1, 0, 0]


def test_without_a_list_it_counts_what_it_finds(survey):
    assert {count.species for count in survey.summary()} == {"Panthera leo", "Vulpes vulpes"}
    assert {count.species for count in survey.summary(where=Filter(taxon="Canidae"))} == {"Vulpes vulpes"}


def test_a_mistyped_name_does_not_pass_for_zeros(survey):
    with pytest.raises(WildhashError, match="Did you mean"):
        survey.summary("Panthera loe")

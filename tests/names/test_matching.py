"""Searching by name, confidence, and the filter by taxon."""

from collections import Counter

import pytest

from wildhash import Filter, Library, WildhashError


def subjects(hits):
    return Counter(hit.path.parent.name for hit in hits)


@pytest.mark.parametrize("name", ["Vulpes vulpes", "canis VULPES", "rotfuchs", "zorro comun", "ZORRO COMÚN", "赤狐"])
def test_every_name_finds_the_same(stocked, name):
    assert stocked.search(name) == stocked.search("red fox")
    assert stocked.search(f"a {name} at night") == stocked.search("a red fox at night")
    assert subjects(stocked.search(name, None)) == {"red fox": 3}


@pytest.mark.parametrize(
    ("group", "members"),
    [
        ("Panthera", {"lion"}),
        ("felidae", {"lion", "cheetah", "serval"}),
        ("nocturnal Felidae", {"lion", "serval"}),
        ("Carnivora", {"lion", "cheetah", "serval", "red fox"}),
        ("nocturnal Sturnidae", set()),
    ],
)
def test_a_group_finds_its_members(stocked, group, members):
    assert subjects(stocked.search(group, None)) == dict.fromkeys(members, 3)
    assert subjects(hit for hit in stocked.search(group, 21) if hit.confident) == dict.fromkeys(members, 3)


def test_the_closest_hit_for_an_absent_species_is_not_confident(stocked):
    assert [hit.confident for hit in stocked.search("tawny owl", 5)] == [False] * 5
    assert stocked.search("tawny owl", None) == []


def test_a_probability_does_not_depend_on_the_rest_of_the_library(stocked, zoo, tmp_path):
    doubtful = zoo.photo(tmp_path / "doubt/a.png", "lion", "leopard")
    stocked.add(doubtful)
    with Library(tmp_path / "alone", zoo.bundle) as alone:
        alone.add(doubtful)
        [hit] = alone.search("lion")
    assert 0.01 < hit.probability < 0.99
    assert {one.path: one.probability for one in stocked.search("lion", 30)}[doubtful] == pytest.approx(
        hit.probability, abs=2e-4
    )


def test_all_has_no_limit_and_groups_bursts(stocked, zoo, tmp_path):
    for second in range(40):
        zoo.photo(tmp_path / f"burst/{second}.png", "lion", seed=100 + second, taken=f"2024:05:01 12:00:{second:02}")
    stocked.add(tmp_path / "burst")
    hits = stocked.search("lion", None, every_frame=True)
    assert subjects(hits) == {"burst": 40, "lion": 3}
    assert hits == stocked.search("lion", 43, every_frame=True)
    assert subjects(stocked.search("lion", None)) == {"burst": 1, "lion": 3}
    assert stocked.search("lion", None, offset=3) == stocked.search("lion", None)[3:]


def test_taxon_narrows_before_the_top_k(stocked):
    birds = Filter(taxon="birds")
    assert subjects(stocked.search("lion", 2, birds)) == {"grey heron": 2}
    assert subjects(stocked.search("lion", 50, birds)) == subjects(stocked.list(birds)) == {"grey heron": 3}
    assert subjects(stocked.search("Carnivora", None, Filter(taxon=["Löwe", "Canidae"]))) == {"lion": 3, "red fox": 3}


def test_a_mistyped_taxon_is_refused_and_none_chooses_files_to_forget(stocked):
    with pytest.raises(WildhashError, match="Did you mean 'Felidae'"):
        stocked.search("lion", where=Filter(taxon="Felidea"))
    with pytest.raises(WildhashError, match="guess"):
        stocked.forget(where=Filter(taxon="Felidae"))
    assert stocked.info()["files"] == 21


def test_codes_alone_tell_present_from_absent(stocked, tmp_path):
    stocked.add(reencode=True, codes_only=True)
    assert subjects(stocked.search("Felidae", None)) == {"lion": 3, "cheetah": 3, "serval": 3}
    assert stocked.search("tawny owl", None) == []

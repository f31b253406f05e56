import csv
import io
import json
import shutil

import pytest

from wildhash import Filter, Library, WildhashError
from wildhash.catalog.verdicts import Verdicts

PHOTOS, SOUND = Filter(kind="photo"), Filter(kind="sound")


def names(hits):
    return sorted(hit.path.name for hit in hits)


def test_a_verdict_belongs_to_every_name_of_its_species_and_to_no_other_query(survey):
    [hit] = survey.search("red fox", 1)
    survey.review("Red Fox", {hit.id: "wrong"})
    assert survey.search("Vulpes vulpes", 1)[0].verdict == "wrong"
    assert survey.verdicts("red fox at night") == survey.verdicts("lion") == {}


def test_passing_the_answer_back_undoes(survey):
    survey.review("red fox", {0: "right"})
    before = survey.review("red fox", {0: "wrong", 1: "wrong"})
    assert survey.verdicts("red fox") == {0: "wrong", 1: "wrong"}
    survey.review("red fox", before)
    assert survey.verdicts("red fox") == {0: "right"}


@pytest.mark.parametrize("marks", [{0: "right", 10_000: "right"}, {0: "right", 1: "maybe"}])
def test_a_bad_mark_stores_none(survey, marks):
    with pytest.raises(WildhashError):
        survey.review("red fox", marks)
    assert survey.verdicts("red fox") == {}


def test_hiding_a_reviewed_hit_hides_its_burst(survey):
    [burst] = [hit for hit in survey.search("red fox", None) if hit.frames == 3]
    survey.review("red fox", {burst.id: "right"})
    assert names(survey.search("red fox", None, verdict="none")) == [f"fox{day}.png" for day in range(2, 7)]
    assert len(survey.search("red fox", None, verdict="none", every_frame=True)) == 7


def test_a_stretch_of_sound_is_reviewed_whole(survey):
    first, second = sorted(survey.search("tawny owl", None, SOUND), key=lambda hit: hit.start_s)
    survey.review("tawny owl", dict.fromkeys(first.ids, "right"))
    assert survey.search("tawny owl", None, SOUND, verdict="none") == [second]
    [again] = survey.search("tawny owl", None, verdict="right")
    assert (again.start_s, again.end_s, again.verdict) == (3, 6, "right")


def test_verdicts_overrule_the_model_in_counts(survey):
    [burst] = [hit for hit in survey.search("red fox", None) if hit.frames == 3]
    [placed] = survey.search("red fox", 1, Filter(after="2024-06"))
    assert survey.activity("red fox")[0] == ("2024-05-01", 22, 1)
    survey.review("red fox", {burst.id: "wrong", placed.id: "right"})
    days = [*(f"2024-05-0{day}" for day in range(2, 7)), "2024-06-01"]
    assert [slot.day for slot in survey.activity("red fox")] == days
    assert [count.day for count in survey.summary(["red fox"]) if count.events] == days
    assert names(survey.search("red fox", None, verdict="right")) == ["placed.jpg"]


def test_verdicts_go_out_with_every_export(survey):
    hits = survey.search("tawny owl", 3, SOUND)
    assert [hit.confident for hit in hits] == [True, True, False]
    survey.review("tawny owl", dict.fromkeys(hits[0].ids, "wrong") | dict.fromkeys(hits[2].ids, "right"))
    hits = survey.search("tawny owl", 3, SOUND)

    def written(form):
        survey.export(hits, form, file := io.StringIO(), query="owl", name="Strix aluco")
        return file.getvalue()

    def columns(form, *wanted):
        rows = csv.DictReader(io.StringIO(written(form)), delimiter="\t" if form == "raven" else ",")
        return [tuple(row[column] for column in wanted) for row in rows]

    owl = "Strix aluco"
    assert columns("csv", "verdict") == [("wrong",), ("",), ("right",)]
    assert [one["properties"]["verdict"] for one in json.loads(written("geojson"))["features"]] == [
        "wrong",
        None,
        "right",
    ]
    dwc = columns("dwc", "scientificName", "identificationVerificationStatus")
    assert dwc == [("", "rejected"), (owl, "unverified"), (owl, "verified")]
    camtrap = columns("camtrap-dp", "scientificName", "classificationMethod", "observationTags")
    assert camtrap == [("", "human", "verdict:wrong"), (owl, "machine", ""), (owl, "human", "verdict:right")]
    assert sorted(columns("raven", "Scientific Name", "Verdict")) == [("", "wrong"), (owl, ""), (owl, "right")]


def test_verdicts_follow_content_into_another_library(survey, survey_folder, zoo, tmp_path):
    [hit] = survey.search("red fox", 1, PHOTOS)
    survey.review("red fox", {hit.id: "right"})
    with Library(tmp_path / "other", zoo.bundle) as other:
        other.add(shutil.copy(hit.path, tmp_path / "renamed.png"))
        Verdicts(other.folder).take(survey.folder)
        assert other.search("red fox")[0].verdict == "right"


def test_verdicts_teach_pictures_and_sound(survey):
    with pytest.raises(WildhashError, match="no hit of this query is marked right"):
        survey.teach_reviewed("Old Tom", "red fox")
    foxes, [heron] = survey.search("red fox", 2), survey.search("grey heron", 1, PHOTOS)
    [call, _] = survey.search("tawny owl", None, SOUND)
    survey.review("red fox", {foxes[0].id: "right", foxes[1].id: "right", heron.id: "wrong", call.id: "right"})
    assert survey.teach_reviewed("Old Tom", "red fox") == ("Old Tom", 3, 1)
    assert survey.search("Old Tom", 1, PHOTOS)[0].path.name.startswith(("fox", "burst"))
    assert survey.search("Old Tom", 1, SOUND)[0].start_s in (3, 15)


def test_the_command_line_shows_and_teaches_from_verdicts(survey, run_wildhash):
    [hit] = survey.search("red fox", 1)
    survey.review("red fox", {hit.id: "right"})
    where = ("--library", survey.folder)
    found = run_wildhash("search", "red fox", "--verdict", "right", "--format", "json", *where).stdout
    assert [(row["id"], row["verdict"]) for row in json.loads(found)] == [(hit.id, "right")]
    assert "1 example" in run_wildhash("teach", "Old Tom", "--reviewed", "red fox", *where).stderr

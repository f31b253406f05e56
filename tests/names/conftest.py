import pytest
from tiny_zoo import CHECKLIST

from wildhash import Library

SUBJECTS = ["red fox", "grey heron", "lion", "cheetah", "serval", "tractor", "empty forest"]


@pytest.fixture
def named(zoo, private_home, tmp_path):
    """A library with a checklist imported, and no photos."""
    (checklist := tmp_path / "checklist.csv").write_text(CHECKLIST, "utf-8")
    with Library(tmp_path / "library", zoo.bundle) as library:
        library.import_names(checklist)
        yield library


@pytest.fixture
def stocked(named, zoo, tmp_path):
    """The same, with three photos of each subject in a folder of its name."""
    for number, subject in enumerate(SUBJECTS * 3, 1):
        zoo.photo(tmp_path / "card" / subject / f"{number}.png", subject, seed=number)
    named.add(tmp_path / "card")
    return named

"""WordNet's database files, as far as the two word lists made from them need."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ANIMAL, ARTIFACT, FOOD, OBJECT, PERSON, PLANT = 5, 6, 13, 17, 18, 20  # lexicographer files


class Sense(NamedTuple):
    field: int
    words: list[str]
    links: dict[str, list[str]]  # "@" leads to broader senses, "~" to narrower ones, "#m" to what this is a member of


def read_nouns(folder: Path) -> dict[str, Sense]:
    senses = {}
    for offset, field, _, count, *rest in _lines(folder / "data.noun"):
        end = 2 * int(count, 16)
        links: dict[str, list[str]] = {}
        for at in range(end + 1, end + 1 + 4 * int(rest[end]), 4):
            links.setdefault(rest[at], []).append(rest[at + 1])
        senses[offset] = Sense(int(field), [word.replace("_", " ") for word in rest[:end:2]], links)
    return senses


def read_index(folder: Path, part: str) -> dict[str, list[str]]:
    """Each word's senses as a noun, verb, adj or adv, the most used first."""
    return {line[0].replace("_", " "): line[-int(line[2]) :] for line in _lines(folder / f"index.{part}")}


def above(offset: str, link: str, nouns: dict[str, Sense]) -> Iterator[str]:
    for parent in nouns[offset].links.get(link, ()):
        yield parent
        yield from above(parent, link, nouns)


def first_sense(word: str, index: dict[str, list[str]], nouns: dict[str, Sense], with_people: bool = False) -> str:
    """What a word means most, leaving aside places of that name, and a creature's own fur or meat."""
    senses = [offset for offset in index[word.lower()] if word in nouns[offset].words]
    senses = [offset for offset in senses if with_people or nouns[offset].field != PERSON] or senses
    broader = {nouns[parent].words[0] for parent in above(senses[0], "@", nouns)}
    return senses[len(senses) > 1 and bool(broader & {"fur", "meat", "seafood"})]


def _lines(path: Path) -> list[list[str]]:
    return [line.partition(" | ")[0].split() for line in path.read_text("utf-8").splitlines() if line[0] != " "]

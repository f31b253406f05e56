"""General text, on which training holds a model to what its base already knew."""

import random
import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from wildhash.errors import WildhashError
from wildhash.tables import read_table

ENGLISH_SHARE = 0.7
# WordNet's lexicographer files for things a camera can see: animal, artifact, body, food, object, person, plant.
VISIBLE_NOUNS = {"05", "06", "08", "13", "17", "18", "20"}
LIVING_NOUNS = {"05", "20"}


def anchor_texts(sources: Sequence[Path], count: int, seed: int, languages: Sequence[str] = ()) -> list[str]:
    """Up to `count` distinct texts: terms from the sources, alone and inside generated sentences.

    English is always among them. `languages` limits the others.
    """
    rng = random.Random(seed)
    pools = [pool for source in sources for pool in _read_pools(source, languages) if pool]
    nouns = [[term for term in pool if term.count(" ") < 3] or pool for pool in pools]
    phrases = {code: parts for code, parts in _phrases().items() if not languages or code in ("en", *languages)}
    texts: dict[str, None] = {}
    for _ in range(2 * count):
        draw = rng.random()
        if pools and draw < 0.4:
            text = rng.choice(rng.choice(pools))
        else:
            parts = phrases["en" if rng.random() < ENGLISH_SHARE else rng.choice(list(phrases))]
            subjects = rng.choice(nouns) if pools and draw < 0.7 else parts["subject"]
            text = _sentence(rng.choice(subjects), parts, rng)
        texts[text.lower()] = None
    return list(texts)[:count]


def _phrases() -> dict[str, dict[str, list[str]]]:
    languages = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))
    return {
        language: {part: re.split(r",\s", listed) for part, listed in parts.items()}
        for language, parts in languages.items()
    }


def _sentence(subject: str, parts: dict[str, list[str]], rng: random.Random) -> str:
    if "look" in parts and rng.random() < 0.3:
        subject = f"{rng.choice(parts['look'])} {subject}"
    words = [rng.choice(parts["framing"]).format(subject) if rng.random() < 0.5 else subject]
    if rng.random() < 0.75:
        words.append(rng.choice(parts["action"]).format(rng.choice(parts["subject"])))
    if rng.random() < 0.45:
        words.append(rng.choice(parts["place"]))
    return parts.get("space", [" "])[0].join(words)


def _read_pools(source: Path, languages: Sequence[str]) -> list[list[str]]:
    """Groups of terms, each drawn from equally often, so that a long list doesn't drown a short one."""
    if not source.exists():
        raise WildhashError(f"the anchor texts {source} don't exist. Correct `anchors.texts` in the recipe.")
    if source.is_dir():
        return _read_wordnet(source)
    if ".csv" not in map(str.lower, source.suffixes):
        return [[line.strip() for line in source.read_text("utf-8-sig", "replace").splitlines() if line.strip()]]
    english: list[str] = []
    others: list[str] = []
    for _, row in read_table(source, ["name", "scientific_name"]):
        name, language = row.get("name") or row.get("scientificname"), row.get("language", "en").lower()
        if name and (not languages or language in ("en", *languages)):
            (english if language == "en" else others).append(name)
    return [english, others]


def _read_wordnet(folder: Path) -> list[list[str]]:
    things: list[str] = []
    living: list[str] = []
    descriptions: list[str] = []
    for line in (folder / "data.noun").read_text("utf-8").splitlines():
        entry, _, gloss = line.partition(" | ")
        fields = entry.split()
        if gloss and fields[1] in VISIBLE_NOUNS:
            (living if fields[1] in LIVING_NOUNS else things).append(fields[4].replace("_", " "))
            descriptions.append(gloss.split(";")[0].strip())
    return [things, living, descriptions]

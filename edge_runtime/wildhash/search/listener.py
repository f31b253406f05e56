"""What a user asks for, as it bears on sound: names become a tower's classes, and a call becomes a name."""

import numpy as np

from wildhash.model.sound import Bridge
from wildhash.names import Reading, Taxon, key_of
from wildhash.names.lexicon import RANKS
from wildhash.names.spelling import tokens_of
from wildhash.names.words import Use, uses_of
from wildhash.search import sound_query
from wildhash.search.clip_examples import ClipExample
from wildhash.search.interpreter import Interpreter
from wildhash.search.query import Query
from wildhash.search.rivals import GROUP, Rivals
from wildhash.search.sound_query import UNSURE, SoundQuery

_BATS = {"bat", "bats", "pipistrelle", "noctule", "serotine", "myotis", "ultrasound", "echolocation", "chiroptera"}
_NEAREST_RIVALS = 16
_TELLING_SHARE = 0.5  # of the best window's probability, for another window of a whole file to be an example too


class Listener:
    """For one interpreter and sound tower."""

    def __init__(self, interpreter: Interpreter, bridge: Bridge) -> None:
        self._interpreter, self.bridge, self.tower = interpreter, bridge, bridge.tower

    def translate(self, query: Query) -> SoundQuery:
        """A query that was made for pictures, from a text or from examples."""
        if (reading := query.reading) and reading.taught and (taught := self.taught(reading.taught)):
            return taught
        if reading and (reading.taxa or not reading.taught):
            return self._of_text(reading, query.embedding)
        return self._of_picture(query.embedding)

    def encode_recording(self, example: ClipExample) -> Query:
        """It finds sound that is like it, and pictures of the species that the tower hears in it."""
        sound, heard, chance = self.of_windows(example, example.embed_sound(self.tower))
        taxon = self.taxon_of(heard)
        query = self._interpreter.encode(taxon.name if taxon.row is not None else taxon.text, as_name=True)
        note = f"It sounds most like {self.tower.labels[heard].name}, with a probability of {chance:.2f}."
        return query._replace(reading=None, sound=lambda: sound, trust=chance, note=note)

    def of_windows(self, example: ClipExample, embeddings: np.ndarray) -> tuple[SoundQuery, int, float]:
        """With the plainest animal's class and its probability. Of a whole file, only windows with it count."""
        tower, animals = self.tower, np.array(self.tower.labels.animals)
        logs = tower.log_probabilities(embeddings)[:, animals]
        chances = tower.calibrated(logs[:, best := logs.max(axis=0).argmax()])
        order = np.argsort(-chances, kind="stable")
        telling = order if example.span else order[chances[order] >= _TELLING_SHARE * chances.max()]
        query = sound_query.by_examples(self.bridge, embeddings[telling])
        return query._replace(note=tower.deafness(example.sample_rate)), int(animals[best]), float(chances.max())

    def taught(self, name: str) -> SoundQuery | None:
        """None if it was taught with no recording."""
        store = self._interpreter.taught
        examples = store.examples(key := key_of(name), "sound")
        if any(example.tower != self.tower.sound_id for example in examples):
            from wildhash.search.sound_teaching import encoded_again

            examples = encoded_again(store, key, name, self.tower)
        is_counter = np.array([example.is_counter for example in examples], bool)
        if is_counter.all():
            return None
        embeddings = np.stack([example.embedding for example in examples])
        return sound_query.by_examples(self.bridge, embeddings[~is_counter], embeddings[is_counter])

    def classes_of(self, reading: Reading) -> list[int]:
        """The classes that a text names, if any. The tower's own name for a class is the surest sign."""
        labels = self.tower.labels
        if classes := labels.called([reading.typed]):
            return classes
        if reading.traits:
            return self._classes_of_taxa(reading)
        if (classes := labels.named_in(reading.typed)) or _may_be_one_member(reading):
            return classes or labels.of_group(reading.typed)
        return self._classes_of_taxa(reading) or labels.of_group(reading.typed) or labels.of_group(reading.subject)

    def taxon_of(self, place: int) -> Taxon:
        """A class, as the library's names know it."""
        label = self.tower.labels[place]
        for reading in self._interpreter.read_names([name for name in label if name]):
            if reading and len(reading.taxa) == 1 and reading.taxa[0].rank not in RANKS:
                taxon = reading.taxa[0]
                return taxon._replace(english=taxon.english or label.common or None)
        genus = label.scientific.partition(" ")[0] or None
        lineage = (*[None] * (len(RANKS) - 1), genus)
        return Taxon(
            label.scientific or label.common, "species" if genus else "sound", label.common or None, None, lineage
        )

    def _classes_of_taxa(self, reading: Reading) -> list[int]:
        labels, members = self.tower.labels, reading.members
        names = [name for member in members for name in (member.name, member.english) if name]
        classes = set(labels.called([*names, *(name for name, _ in self._interpreter.lexicon.synonyms(members))]))
        if not reading.traits and any(taxon.rank in RANKS for taxon in reading.taxa):
            # The tower may know more of a group's species than the library's names do.
            classes.update(labels.of_genera({member.name.partition(" ")[0] for member in members}))
        return sorted(classes)

    def _of_picture(self, embedding: np.ndarray) -> SoundQuery:
        """The bundle may know a species better by its own name for it, which it was trained on, than by the tower's."""
        closeness, interpreter = self.bridge.closeness(embedding), self._interpreter
        if not Rivals.are_in(interpreter.bundle):
            return sound_query.by_photo(self.bridge, closeness, -1)
        rivals = interpreter.contests.rivals
        theirs = np.where(rivals.kinds == GROUP, -1, rivals.embeddings(rivals.everyone) @ embedding)
        nearest = np.argsort(-theirs)[:_NEAREST_RIVALS]
        for row in nearest[rivals.kinds[nearest] < GROUP].tolist():
            taxa = interpreter.lexicon.at_rows([row])
            classes = self.tower.labels.called(name for taxon in taxa for name in (taxon.name, taxon.text))
            closeness[classes] = np.maximum(closeness[classes], theirs[row])
        return sound_query.by_photo(self.bridge, closeness, float(theirs.max()))

    def _of_text(self, reading: Reading, embedding: np.ndarray) -> SoundQuery:
        bridge, tower, labels = self.bridge, self.tower, self.tower.labels
        classes = self.classes_of(reading)
        is_bare = reading.is_bare if reading.subject else bool(labels.called([reading.typed]))
        if classes and (is_bare or not tower.scoring.any_text):
            return sound_query.by_classes(bridge, np.array(classes))
        outside = f"'{reading.typed}' is none of the {len(labels):,} sounds that '{tower.name}' knows"
        lineages = {name for taxon in reading.taxa for name in taxon.lineage if name}
        if _BATS.intersection(map(str.casefold, [*reading.typed.split(), *lineages])):
            outside += f", and bats call above the {tower.input.top_hz / 1000:g} kHz that it hears"
        if found := bridge.text_class(reading.text):
            query = sound_query.by_new_class(tower, *found, classes)
            guess = query._replace(trust=UNSURE, note=f"{outside}. Hits of sound are guesses.")
            return query if tower.scoring.any_text else guess
        among = np.array(labels.akin_to(reading.typed) or self._classes_of_taxa(reading) or range(len(labels)))
        query, nearest = sound_query.by_likeness(bridge, bridge.closeness(embedding), among)
        return query._replace(trust=UNSURE, note=f"{outside}. The nearest is {labels[nearest].name}.")


def _may_be_one_member(reading: Reading) -> bool:
    """Whether a group's name is only part of an unknown species', as in "Hyla gratiosa". The rest are then no finds."""
    if reading.is_bare or not any(taxon.rank in RANKS or taxon.rank == "kind" for taxon in reading.taxa):
        return False
    before, _, after = (tokens_of(part) for part in reading.text.partition(reading.subject))
    is_qualified = any(token.key not in ("a", "an", "the", "of") for token in before[-1:])
    return is_qualified or any(Use.ENGLISH not in uses_of(token.key) for token in after[:1])


def encode_clip(interpreter: Interpreter, example: ClipExample) -> Query:
    """A video's pictures find pictures. Its sound finds sound or, where it has none, its pictures do."""
    if not example.is_video:
        return interpreter.listener().encode_recording(example)
    query = interpreter.encode_examples(example.embed_frames(interpreter.bundle))

    def translate(listener: Listener) -> SoundQuery:
        embeddings = example.embed_sound(listener.tower)
        return listener.of_windows(example, embeddings)[0] if len(embeddings) else listener.translate(query)

    return interpreter.with_sound(query, translate)

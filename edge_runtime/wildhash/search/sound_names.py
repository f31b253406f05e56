"""From sound to names: of one recording, and of all the windows in a library."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from wildhash.catalog import Catalog, Tracks
from wildhash.names import Taxon
from wildhash.names.lexicon import RANKS
from wildhash.search.confidence import CONFIDENT
from wildhash.search.interpreter import Interpreter
from wildhash.search.space import signs

_LIKELIEST = 32
_PAGE = 512


class SoundIdentifier:
    """Chooses among the tower's animals and the taught names or, given a list, among those that are on it."""

    def __init__(self, interpreter: Interpreter, listed: Sequence[str] = ()) -> None:
        listener = interpreter.listener()
        self.tower, self._taxon_of = listener.tower, cache(listener.taxon_of)
        readings = [interpreter.read_name(name) or interpreter.read(name) for name in listed]
        classes = {place for reading in readings for place in listener.classes_of(reading)}
        self._classes = np.array(sorted(classes) if listed else self.tower.labels.animals, int)
        names = [one.taught for one in readings if one.taught] if listed else interpreter.taught.names().values()
        self._taught = {}
        for name in names:
            if query := listener.taught(name):
                known = interpreter.lexicon.taxa([name]) or [Taxon(name, "taught", None, None, (None,) * len(RANKS))]
                self._taught[known[0]] = query

    def probabilities(self, embeddings: np.ndarray, k: int) -> tuple[list[Taxon], np.ndarray]:
        """At least the k likeliest names for a recording, each by its best window. Several can be there at once."""
        chances = self.tower.calibrated(self.tower.log_probabilities(embeddings)[:, self._classes].max(axis=0))
        best = np.argsort(-chances, kind="stable")[: max(k, _LIKELIEST)]
        found = [(self._taxon_of(int(self._classes[place])), float(chances[place])) for place in best]
        found += [(taxon, float(query.chances(embeddings).max())) for taxon, query in self._taught.items()]
        by_name = {taxon.name: (taxon, chance) for taxon, chance in sorted(found, key=lambda pair: pair[1])}
        return [taxon for taxon, _ in by_name.values()], np.array([chance for _, chance in by_name.values()])


def names_heard(interpreter: Interpreter, catalog: Catalog, ids: np.ndarray) -> list[str]:
    """The animals that are confident in one of these windows or, where only codes are kept, that fit one best."""
    listener, tracks, vectors = interpreter.listener(), Tracks(catalog), catalog.vectors
    tower, heard = listener.tower, set()
    for page in np.split(ids, range(_PAGE, len(ids), _PAGE)):
        if vectors.pin.codes_only:
            heard.update(listener.bridge.nearest_classes(signs(vectors.codes.rows(page.max() + 1)[page])).tolist())
        else:
            best = tower.log_probabilities(tracks.read(page)).max(axis=0)
            heard.update(np.flatnonzero(tower.calibrated(best) >= CONFIDENT).tolist())
    return [listener.taxon_of(place).name for place in sorted(heard.intersection(tower.labels.animals))]

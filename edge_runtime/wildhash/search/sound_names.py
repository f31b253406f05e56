"""From sound to names: of one recording, and of all the windows in a library."""

from collections.abc import Sequence

import numpy as np

from wildhash.catalog import Catalog, Tracks
from wildhash.names import Taxon
from wildhash.names.lexicon import RANKS
from wildhash.search.confidence import CONFIDENT
from wildhash.search.interpreter import Interpreter
from wildhash.search.space import signs

_LIKELIEST = 32
_PAGE = 512


def sound_probabilities(
    interpreter: Interpreter, embeddings: np.ndarray, listed: Sequence[str]
) -> tuple[list[Taxon], np.ndarray]:
    """The likeliest names for a recording's windows, each by its best. Several animals can be there at once."""
    listener = interpreter.listener()
    tower, taught = listener.tower, list(interpreter.taught.names().values())
    classes = np.array(tower.labels.animals)
    if listed:
        readings = [
            found or interpreter.read(name) for name, found in zip(listed, interpreter.read_names(listed), strict=True)
        ]
        classes = np.array(sorted({place for one in readings for place in listener.classes_of(one)}), int)
        taught = [one.taught for one in readings if one.taught]
    chances = tower.calibrated(tower.log_probabilities(embeddings)[:, classes].max(axis=0))
    best = np.argsort(-chances, kind="stable")[:_LIKELIEST]
    found = {listener.taxon_of(int(classes[place])): float(chances[place]) for place in best[::-1]}
    for name in taught:
        if query := listener.taught(name):
            known = next((taxon for taxon in found if taxon.name == name), None)
            taxon = known or next(
                iter(interpreter.lexicon.taxa([name])), Taxon(name, "taught", None, None, (None,) * len(RANKS))
            )
            found[taxon] = max(found.get(taxon, 0), float(query.chances(embeddings).max()))
    return list(found), np.array(list(found.values()))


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

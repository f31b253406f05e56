"""Fit the curves that turn scores into probabilities, on photos that a bundle was not trained on.

    python scripts/calibrate.py BUNDLE PHOTOS THINGS [--write]

PHOTOS is the manifest that BUNDLE was trained on, with the validation shares below. THINGS is a manifest of other named
things. Only their `train` rows are read. The result is printed, and with --write is kept in the bundle.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from wildhash.media.photo import read_photo
from wildhash.model import Bundle, pack
from wildhash.model.manifest import write_manifest
from wildhash.search import Interpreter, Space
from wildhash.search.confidence import Calibration, Contest, log_sum_exp
from wildhash.search.identify import Identifier, Softmax
from wildhash.search.space import signs

SHARPNESS = {"words": (50, 70, 100), "examples": (10, 20, 40), "codes": (15, 25, 40)}
TRAINED_BONUS = (-2, -1, 0, 1, 2)
FLOOR_SHARE = 0.5  # of the lead that 99% of true matches have here: field photos are poorer
LEAST_MARGIN = -12  # pairs below it are certain, and would only slow the fit


class Gallery(NamedTuple):
    embeddings: np.ndarray
    names: np.ndarray  # the scientific name, or a thing's
    is_thing: np.ndarray
    is_trained: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """Most species that users photograph are untrained, so those count for as much as all the trained."""
        is_new = ~self.is_thing & ~self.is_trained
        weights = np.where(is_new, max(1, self.is_trained.sum()) / max(1, is_new.sum()), 1)
        return weights / weights.mean()


class Trial(NamedTuple):
    contest: Contest
    relevant: np.ndarray
    counted: np.ndarray  # the weight of each photo: 0 for one that the query was made from


def _unused(*_: object) -> Any:
    pass


def trials(interpreter: Interpreter, gallery: Gallery) -> Iterator[Trial]:
    rng, weights = np.random.default_rng(0), gallery.weights
    species = np.unique(gallery.names[~gallery.is_thing]).tolist()
    taxa = {name: reading.taxa[0] for name in species if (reading := interpreter.read(name)).taxa}
    for name in taxa:
        if contest := interpreter.encode(name).contest:
            yield Trial(contest, gallery.names == name, weights)
    for group in sorted({name for taxon in taxa.values() for name in taxon.lineage[3:5] if name}):
        members = [name for name, taxon in taxa.items() if group in taxon.lineage]
        if contest := interpreter.encode(group).contest:
            yield Trial(contest, np.isin(gallery.names, members), weights * ~gallery.is_thing)
    for name in np.unique(gallery.names[gallery.is_thing]).tolist():
        if (contest := interpreter.encode(name).contest) and contest.kind == "text":
            # "Bird" is a thing's name too, and is right for photos that are not labelled so.
            yield Trial(contest, gallery.names == name, weights * gallery.is_thing)
    for name, (kind, count) in product(species, [("example", 1), ("taught", 5)]):
        if len(own := rng.permutation(np.flatnonzero(gallery.names == name))) > count + 1:
            examples, counted = gallery.embeddings[own[:count]], weights.copy()
            counted[own[:count]] = 0
            yield Trial(interpreter.contests.of_examples(kind, examples, examples[:0]), gallery.names == name, counted)


def fit_curve(chosen: Sequence[Trial], observations: np.ndarray, sharpnesses: Sequence[float]) -> Calibration:
    relevant, weights = np.concatenate([one.relevant for one in chosen]), np.concatenate([t.counted for t in chosen])
    start = chosen[0].contest.calibration
    cosines = [one.contest.cosines(observations) for one in chosen]
    fits = []
    for sharpness, bonus in product(sharpnesses, TRAINED_BONUS if chosen[0].contest.origin is None else (0,)):
        trying = start._replace(sharpness=sharpness, trained=bonus)
        evidence = [
            replace(one.contest, calibration=trying).weighed(*own) for one, own in zip(chosen, cosines, strict=True)
        ]
        margin, lead = np.concatenate(evidence, axis=1)
        kept = relevant | (margin > LEAST_MARGIN)
        loss, slopes = logistic(np.stack([margin, lead, np.ones_like(lead)], 1)[kept], relevant[kept], weights[kept])
        floor = FLOOR_SHARE * np.percentile(lead[relevant & (weights > 0)], 1)
        fits.append((loss, Calibration(*(round(float(value), 2) for value in (sharpness, *slopes, floor, bonus)))))
    return min(fits)[1]


def logistic(features: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The loss and the slopes of a weighted logistic regression, by Newton's method."""
    slopes = np.zeros(features.shape[1])
    for _ in range(15):
        chances = 0.5 + 0.5 * np.tanh(features @ slopes / 2)
        curvature = features.T @ (features * (weights * chances * (1 - chances))[:, None]) + np.eye(len(slopes))
        slopes += np.linalg.solve(curvature, features.T @ (weights * (truth - chances)) - slopes)
    return float(weights @ np.logaddexp(0, np.where(truth, -1, 1) * (features @ slopes))), slopes


def fit_softmax(interpreter: Interpreter, gallery: Gallery) -> Softmax:
    identifier = Identifier(interpreter)
    places = {taxon.name: at for at, taxon in enumerate(identifier.taxa)}
    accepted = {name: next(iter(interpreter.read(name).taxa), None) for name in np.unique(gallery.names).tolist()}
    truth = np.array([places.get(taxon.name, -1) if (taxon := accepted[name]) else -1 for name in gallery.names])
    known = np.flatnonzero((truth >= 0) & ~gallery.is_thing)
    cosines = identifier.cosines(gallery.embeddings[known])

    def loss(softmax: Softmax) -> float:
        scores = identifier.weighed(cosines, softmax)
        return gallery.weights[known] @ (log_sum_exp(scores) - scores[np.arange(len(known)), truth[known]])

    return min(map(Softmax._make, product(range(60, 161, 20), range(-9, 4))), key=loss)


def calibrate(bundle: Bundle, gallery: Gallery, library: Path, show: Callable[[str], None] = print) -> dict[str, tuple]:
    fitted: dict[str, tuple] = {}
    for codes_only in (False, True):
        interpreter = Interpreter(library, Space(bundle, codes_only), progress=_unused, bridge=_unused)
        observations = signs(pack(bundle.photo_logits(gallery.embeddings))) if codes_only else gallery.embeddings
        made = list(trials(interpreter, gallery))
        for kind in sorted({trial.contest.kind for trial in made}):
            chosen = [trial for trial in made if trial.contest.kind == kind]
            grid = "examples" if chosen[0].contest.origin is not None else "codes" if codes_only else "words"
            key = f"{kind}, codes" if codes_only else kind
            fitted[key] = fit_curve(chosen, observations, SHARPNESS[grid])
            show(f"{key}: {fitted[key]}, from {len(chosen)} queries")
    fitted["identify"] = fit_softmax(interpreter, gallery)
    show(f"identify: {fitted['identify']}")
    return fitted


@click.command(help=__doc__)
@click.argument("folder", metavar="BUNDLE")
@click.argument("photos", type=click.Path(exists=True, path_type=Path))
@click.argument("things", type=click.Path(exists=True, path_type=Path))
@click.option("--validation-photos", default=0.25, show_default=True)
@click.option("--validation-species", default=0.2, show_default=True)
@click.option("--write", is_flag=True)
def main(
    folder: str, photos: Path, things: Path, validation_photos: float, validation_species: float, write: bool
) -> None:
    from wildhash_training.dataset import hold_out, training_examples

    bundle = Bundle(folder)
    held = [
        one
        for one in hold_out(training_examples(photos), validation_photos, validation_species)
        if one.split != "train"
    ]
    examples = [one for one in (*held, *training_examples(things)) if one.species]
    gallery = Gallery(
        np.stack([bundle.embed_photo(read_photo(one.path, bundle.photo_side).image) for one in examples]),
        np.array([one.species.scientific or one.species.common for one in examples]),
        np.array([one.split not in ("test", "unseen") for one in examples]),
        np.array([one.split == "test" for one in examples]),
    )
    with tempfile.TemporaryDirectory() as library:
        fitted = calibrate(bundle, gallery, Path(library))
    if write:
        write_manifest(bundle.folder, bundle.manifest | {"calibration": fitted})


if __name__ == "__main__":
    main()

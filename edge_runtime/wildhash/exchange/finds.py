"""Hits in the forms that other programs read, each marked as a machine's work."""

import json
import math
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from wildhash.errors import WildhashError
from wildhash.places import EARTH_RADIUS_KM
from wildhash.tables import write_csv
from wildhash.times import later

Row = Mapping[str, Any]
WriteCopy = Callable[[Row, Path, str, bool], str]  # a hit, a folder, a stem, and whether to scrub -> the name written

_LONGEST_STEM_BYTES = 230  # A name may have 255.
_MARKS = ("query", "scientific_name", "method", "model")
_DWC_TYPES = {"photo": "StillImage", "video": "MovingImage", "sound": "Sound"}
_DWC_STATUS = {None: "unverified", "right": "verified", "wrong": "rejected"}
_DWC_TERMS = """occurrenceID basisOfRecord type occurrenceStatus scientificName verbatimIdentification identifiedBy
    dateIdentified identificationVerificationStatus identificationRemarks eventDate locality decimalLatitude
    decimalLongitude geodeticDatum coordinateUncertaintyInMeters dataGeneralizations associatedMedia"""
_CAMTRAP_FIELDS = """observationID deploymentID mediaID eventID eventStart eventEnd observationLevel observationType
    cameraSetupType scientificName count lifeStage sex behavior individualID individualPositionRadius
    individualPositionAngle individualSpeed bboxX bboxY bboxWidth bboxHeight classificationMethod classifiedBy
    classificationTimestamp classificationProbability observationTags observationComments"""


class Finds(NamedTuple):
    """Hits, and what is claimed of them. Each way of writing them returns what the reader should be told."""

    hits: Sequence[Row]  # with positions already rounded
    fields: Sequence[str]
    query: str
    model: str
    name: str | None = None  # the scientific name that the hits are reported under
    decimals: int | None = None  # that positions were rounded to

    def write(self, form: str, file: TextIO) -> list[str]:
        writers = {"csv": self._csv, "dwc": self._dwc, "camtrap-dp": self._camtrap_dp, "geojson": self._geojson}
        if form not in writers:
            raise WildhashError(f"'{form}' is not a format for export. Choose from: {', '.join(writers)}.")
        return writers[form](file)

    def copy_to(self, folder: Path, write_copy: WriteCopy) -> list[str]:
        """Copies and clips, numbered by rank, beside a table of them. Rounding takes their other tags off."""
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise WildhashError(f"{folder} is in use. Name a new or empty folder for the copies.")
        folder.mkdir(parents=True, exist_ok=True)
        rows, warnings = [], []
        for rank, hit in enumerate(self.hits, 1):
            source = Path(hit["path"])
            stem = f"{rank:0{len(str(len(self.hits)))}}_{source.stem}"
            while len(os.fsencode(stem)) > _LONGEST_STEM_BYTES:
                stem = stem[:-1]
            if hit["start_s"] is not None:
                stem += f"_{hit['start_s']:.0f}s"
            try:
                if not hit["available"]:
                    raise WildhashError("it is not available")
                rows.append({**hit, "path": write_copy(hit, folder, stem, self.decimals is not None)})
            except WildhashError as error:
                warnings.append(f"Not copied: {source}: {error}.")
        with (folder / "hits.csv").open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            self._replace(hits=rows).write("csv", file)
        return warnings

    def _marked(self) -> Iterator[Row]:
        marks = dict(zip(_MARKS, (self.query, self.name, "machine", self.model), strict=True))
        return ({**hit, **marks} for hit in self.hits)

    def _csv(self, file: TextIO) -> list[str]:
        write_csv(self._marked(), [*self.fields, *_MARKS], file)
        return []

    def _geojson(self, file: TextIO) -> list[str]:
        features = [{"type": "Feature", "geometry": _point(hit), "properties": hit} for hit in self._marked()]
        print(json.dumps({"type": "FeatureCollection", "features": features}, default=str), file=file)
        return self._lacking("a position, so a map will not show them", lambda hit: hit["latitude"] is not None)

    def _dwc(self, file: TextIO) -> list[str]:
        rounding = {}
        if self.decimals is not None:
            half_diagonal_m = math.radians(10**-self.decimals) * EARTH_RADIUS_KM * 1000 / math.sqrt(2)
            rounding = {
                "coordinateUncertaintyInMeters": math.ceil(half_diagonal_m),
                "dataGeneralizations": f"Coordinates rounded to {10**-self.decimals:g} degrees",
            }
        shared = {
            "basisOfRecord": "MachineObservation",
            "verbatimIdentification": self.query,
            "identifiedBy": self.model,
            "dateIdentified": _now(),
        }
        rows = (
            shared
            | ({"geodeticDatum": "EPSG:4326", **rounding} if hit["latitude"] is not None else {})
            | {
                "occurrenceID": self._id(hit),
                "type": _DWC_TYPES[hit["kind"]],
                "occurrenceStatus": None if _is_weak(hit) else "present",
                "scientificName": None if _is_weak(hit) else self.name,
                "identificationVerificationStatus": _DWC_STATUS[hit["verdict"]],
                "identificationRemarks": self._remark(hit),
                "eventDate": later(hit["local_time"], hit["start_s"]),
                "locality": hit["site"],
                "decimalLatitude": hit["latitude"],
                "decimalLongitude": hit["longitude"],
                "associatedMedia": Path(hit["path"]).name,
            }
            for hit in self.hits
        )
        write_csv(rows, _DWC_TERMS.split(), file)
        unnamed = self._lacking("a scientific name, which portals require: give it with --name", lambda _: self.name)
        return unnamed or self._weak()

    def _camtrap_dp(self, file: TextIO) -> list[str]:
        shared = {
            "observationLevel": "media",
            "classifiedBy": self.model,
            "classificationTimestamp": _now(),
        }
        rows = (
            shared
            | {
                "observationID": self._id(hit),
                "deploymentID": hit["deployment"],
                "mediaID": hit["media_id"],
                "eventID": f"wildhash-{hit['burst']}",
                "eventStart": later(hit["local_time"], hit["start_s"]),
                "eventEnd": later(hit["local_time"], math.ceil(hit["end_s"] or 0)),
                "observationType": "animal" if self.name and not _is_weak(hit) else "unknown",
                "scientificName": None if _is_weak(hit) else self.name,
                "classificationMethod": "human" if hit["verdict"] else "machine",
                "classificationProbability": (
                    None if _is_weak(hit) or hit["verdict"] or not self.name else hit.get("probability")
                ),
                "observationTags": hit["verdict"] and f"verdict:{hit['verdict']}",
                "observationComments": f"{self._remark(hit)} in {Path(hit['path']).name}",
            }
            for hit in self.hits
        )
        write_csv(rows, _CAMTRAP_FIELDS.split(), file)
        return self._weak() + self._lacking(
            "the deployment, or the time with an offset, that Camtrap DP requires: see `wildhash sites import`",
            lambda hit: hit["deployment"] and (hit["local_time"] or "")[19:],
        )

    def _id(self, hit: Row) -> str:
        """The same at every export, so that a portal updates a record and does not double it."""
        facts = (hit["id"], Path(hit["path"]).name, hit["camera"], hit["captured_at"], self.name or self.query)
        return str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(facts)))

    def _remark(self, hit: Row) -> str:
        doubt = " (not confident)" if hit["confident"] is False else ""
        doubt += f", marked {hit['verdict']} on review" if hit["verdict"] else ""
        return f"Machine search for '{self.query}', with a similarity of {hit['score']:.4f}{doubt}"

    def _weak(self) -> list[str]:
        what = "confidence, so their rows name no species. --all gives only confident hits"
        return self._lacking(what, lambda hit: hit["verdict"] or not (self.name and _is_weak(hit)))

    def _lacking(self, what: str, has_it: Callable[[Row], object]) -> list[str]:
        count = sum(not has_it(hit) for hit in self.hits)
        return [f"{count:,} of {len(self.hits):,} hits lack {what}."] if count else []


def _is_weak(hit: Row) -> bool:
    """The closest thing to a query is not a record of it. A verdict overrules the model."""
    return hit["verdict"] == "wrong" if hit["verdict"] else hit["confident"] is False


def _point(hit: Row) -> dict[str, Any] | None:
    return None if hit["latitude"] is None else {"type": "Point", "coordinates": [hit["longitude"], hit["latitude"]]}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

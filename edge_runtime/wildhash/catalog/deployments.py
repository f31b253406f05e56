"""Where and when devices ran, as sites tables and packages tell it."""

import os
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from wildhash.catalog.records import FileRecord, is_within
from wildhash.times import Time


class Deployment(NamedTuple):
    """A device's stay at a site. One with a `folder` is given to the files under it that it fits."""

    site: str
    code: str  # Camtrap DP's deploymentID
    latitude: float | None = None
    longitude: float | None = None
    zone: str | None = None
    start: str | None = None  # the site's wall time, like `end`; a date alone means that whole day
    end: str | None = None
    folder: str | None = None
    camera: str | None = None
    card: int | None = None

    def reaches(self, file: FileRecord) -> bool:
        """Whether the file is in this deployment's folder, and from its camera and card."""
        return (
            self.folder is not None
            and is_within(file.path, self.folder)
            and self.card in (None, file.card)
            and (self.camera is None or names_camera(self.camera, file.content.camera))
        )

    def spans(self, time: Time) -> bool:
        wall = (time.in_zone(self.zone) if self.zone else time).wall
        return wall >= (self.start or "")[: len(wall)] and (self.end is None or wall[: len(self.end)] <= self.end)


def names_camera(name: str, camera: str | None) -> bool:
    """Whether `name` is the camera's whole name or its serial number."""
    return name.casefold().lstrip("#") in ((camera := (camera or "").casefold()).lstrip("#"), camera.partition("#")[2])


def read_deployments(
    connection: sqlite3.Connection, condition: str = "1", *parameters: object
) -> dict[int, Deployment]:
    rows = connection.execute(
        f"SELECT id, {', '.join(Deployment._fields)} FROM deployments WHERE {condition}", parameters
    )
    found = {row[0]: Deployment._make(row[1:]) for row in rows}
    return {id: one._replace(folder=one.folder and os.fsdecode(one.folder)) for id, one in found.items()}


def insert_deployment(connection: sqlite3.Connection, deployment: Deployment) -> int:
    row = deployment._asdict() | {"folder": deployment.folder and os.fsencode(deployment.folder)}
    sql = f"INSERT INTO deployments ({', '.join(row)}) VALUES (:{', :'.join(row)})"
    return connection.execute(sql, row).lastrowid or 0


def retire_deployments(connection: sqlite3.Connection, ids: Iterable[int]) -> None:
    """Give these to no more files, and delete those that no file has."""
    rows = [(id,) for id in ids]
    connection.executemany("UPDATE deployments SET folder = NULL, retired = 1 WHERE id = ?", rows)
    connection.execute(
        "DELETE FROM deployments WHERE retired AND NOT EXISTS (SELECT 1 FROM files WHERE deployment = deployments.id)"
    )

"""What the library holds and knows: its status, names, lessons and uploads."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, File, Query, Response, UploadFile
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from wildhash.errors import WildhashError
from wildhash.library import Library
from wildhash.server.answers import Added, Identification, Lesson, Name, Status, as_json
from wildhash.server.searches import Asked, Searches, Text, Texts
from wildhash.server.uploads import Uploads, received

Files = Annotated[list[UploadFile] | None, File()]
Stretch = Annotated[Text | None, Query(description="The seconds of a recording or video to use, such as 12-15")]

_PATIENCE_S = 10
_NOTHING = {"files": 0, "observations": 0, "waiting": 0, "model": None, "sound": None}


class Reviewed(Asked):
    name: Text = Field(description="The name to teach")


def routes(library: Library, searches: Searches, uploads: Uploads, max_upload: int) -> APIRouter:
    router = APIRouter()

    @router.get("/status", response_model=Status)
    def status() -> Response:
        """What the library holds now."""
        facts, choices = (library.info(), library.choices()) if library.exists() else (_NOTHING, {})
        return as_json({name: facts[name] for name in _NOTHING} | {"choices": choices, "max_upload": max_upload})

    @router.get("/names", response_model=list[Name])
    def complete(q: Text, limit: Annotated[int, Query(ge=1, le=50)] = 8) -> Response:
        """Names that begin with the text, for a search box."""
        return as_json([name._asdict() for name in library.complete(q, limit)])

    @router.get("/suggestions", response_model=list[Name])
    def suggest(q: Text) -> Response:
        """Names that the text only just misses."""
        return as_json([name._asdict() for name in library.suggest(q)])

    @router.post("/identify", response_model=Identification)
    def identify(
        file: UploadFile,
        species: Annotated[Texts, Query(default_factory=list, description="Choose among these only")],
        k: Annotated[int, Query(ge=1, le=100)] = 5,
        at: Stretch = None,
    ) -> Response:
        """The likeliest species in a photo, recording or video."""
        with received([file]) as paths:
            [found] = library.identify(paths, species=species, k=k, at=at)
            if found.problem:
                raise WildhashError(found.problem)
        return as_json({name: found.as_dict()[name] for name in Identification.model_fields})

    @router.get("/lessons", response_model=list[Lesson])
    def taught() -> Response:
        """The names that have been taught."""
        return as_json([lesson._asdict() for lesson in library.taught()])

    @router.post("/lessons", response_model=Lesson)
    def teach(name: Text, examples: Files = None, counter_examples: Files = None, at: Stretch = None) -> Response:
        """Make a name searchable from examples of it, and of what it is not."""
        count = len(examples or ())
        with received([*(examples or ()), *(counter_examples or ())]) as paths:
            return as_json(library.teach(name, paths[:count], counter_examples=paths[count:], at=at)._asdict())

    @router.post("/lessons/reviewed", response_model=Lesson)
    def teach_reviewed(asked: Annotated[Reviewed, Query()]) -> Response:
        """The same, from the hits of a query that were marked right and wrong."""
        return as_json(library.teach_reviewed(asked.name, searches.query(asked))._asdict())

    @router.delete("/lessons", status_code=204)
    def unteach(name: Text) -> None:
        """Drop a taught name and its examples."""
        library.unteach(name)

    @router.post("/files", response_model=Added, responses={202: {"model": Added, "description": "Kept, and queued"}})
    async def add(file: UploadFile) -> Response:
        """Keep a photo, recording or video in the library's own folder, and index it."""
        path, adding = await run_in_threadpool(uploads.add, file)
        await asyncio.wait([asyncio.wrap_future(adding)], timeout=_PATIENCE_S)
        if not adding.done():
            return as_json({"path": path, "state": "queued", "remarks": []}, 202)
        report = adding.result()
        remarks = [*(problem.reason for problem in report.problems), *filter(None, [report.deafness])]
        if report.waiting:
            remarks.append("Its sound waits for a sound tower: wildhash model install --sound birdnet")
        return as_json({"path": path, "state": "unchanged" if report.unchanged else "added", "remarks": remarks})

    return router

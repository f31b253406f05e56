"""An observation by its id: its facts, its pictures and its file. No route takes a path."""

import mimetypes
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import FileResponse

from wildhash.catalog import BURST_GAP_S
from wildhash.errors import Missing
from wildhash.library import Frame, Library
from wildhash.server import previews
from wildhash.server.answers import as_json

Id = Annotated[int, Path(ge=0, lt=2**32)]
Second = Annotated[float | None, Query(ge=0, le=1e7, description="By default the observation's own")]

_THUMBNAIL_SIDE = 160


def _gives(*media_types: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {one: {} for one in media_types}}}}


def routes(library: Library, clips: previews.Clips) -> APIRouter:
    router = APIRouter(prefix="/observations/{id}")

    def present(id: int) -> Frame:
        """The path of a file that is not available may hold something else now, which is not ours to serve."""
        if not (frame := library.frame(id)).available:
            raise Missing(f"{frame.path.name} is not there now. Plug in its card or drive.")
        return frame

    @router.get("", response_model=Frame)
    def observation(id: Id) -> Response:
        """One observation, with its file's time and place."""
        return as_json(library.frame(id).as_dict())

    @router.get("/burst", response_model=list[Frame])
    def burst(id: Id, burst_gap: float = BURST_GAP_S) -> Response:
        """Every frame of its burst, in order of time."""
        return as_json([frame.as_dict() for frame in library.burst(id, burst_gap)])

    @router.get("/thumbnail", **_gives("image/jpeg"))
    def thumbnail(id: Id) -> Response:
        """A small picture. That of a photo is there even while its file is not. That of sound is a spectrogram."""
        frame = library.frame(id)
        if frame.heard:
            return spectrogram(id, width=2 * _THUMBNAIL_SIDE)
        stored = None if frame.available and frame.start_s else library.thumbnail(id)
        return Response(stored or previews.picture(present(id), _THUMBNAIL_SIDE), media_type="image/jpeg")

    @router.get("/picture", **_gives("image/jpeg"))
    def picture(id: Id, side: Annotated[int, Query(ge=16, le=4096)] = 1600) -> Response:
        """The photo, or the frame of video, upright and with no tags. HEIC and RAW become JPEG too."""
        return Response(previews.picture(present(id), side), media_type="image/jpeg")

    @router.get("/spectrogram", **_gives("image/jpeg"))
    def spectrogram(
        id: Id, start_s: Second = None, end_s: Second = None, width: Annotated[int, Query(ge=16, le=2048)] = 960
    ) -> Response:
        """Up to a minute, from 0 Hz at the bottom to 12 kHz or, in a recording made for bats, to half its rate."""
        frame = present(id)
        span = previews.span_of(frame, start_s, end_s)
        return Response(previews.spectrogram(frame, span, width), media_type="image/jpeg")

    @router.get("/media", **_gives("*/*"))
    def media(id: Id) -> Response:
        """The original file. It takes range requests."""
        path = present(id).path
        # A name such as photo.html or photo.svg must not make a browser run the file.
        guess = mimetypes.guess_type(f"file{path.suffix}")[0] or ""
        is_inert = guess.startswith(("image/", "audio/", "video/")) and "xml" not in guess
        media_type = guess if is_inert else "application/octet-stream"
        name = path.name.encode(errors="replace").decode()
        return FileResponse(path, media_type=media_type, filename=name, content_disposition_type="inline")

    @router.get("/clip", **_gives("audio/wav", "video/mp4"))
    def clip(id: Id, start_s: Second = None, end_s: Second = None) -> Response:
        """Up to a minute as WAV or H.264, for a format that a browser cannot play. It takes range requests."""
        frame = present(id)
        path = clips.cut(frame, previews.span_of(frame, start_s, end_s))
        return FileResponse(path, media_type="audio/wav" if frame.kind == "sound" else "video/mp4")

    return router

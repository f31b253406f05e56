"""A video as the frames worth encoding: one a second, without those that show nothing new."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from wildhash.media.capture import Unreadable
from wildhash.media.container import Decoder, open_container, picture_stream

STEP_S = 1.0
_GRID = 32
_LEAST_CHANGE = 10  # grey levels, in any one cell: an animal may fill no more of a fixed camera's view
_STRIP = 3  # rows of cells at the top and the bottom, where a camera prints its ticking clock
_LONGEST_S = 30.0  # that one frame may stand for


class Frame(NamedTuple):
    """An upright frame, and the stretch of video that it stands for."""

    start_s: float
    end_s: float
    image: Image.Image


class PictureTrack:
    """The pictures of an open video, shrunk until their shorter side is `side`. `damage` is known once it is read."""

    def __init__(self, file: BinaryIO, side: int) -> None:
        self._file, self._side = file, side
        self.damage: str | None = None

    def frames(self, from_s: float = 0, to_s: float = math.inf) -> Iterator[Frame]:
        with open_container(self._file) as container:
            if not (stream := picture_stream(container)) or not stream.codec_context:
                raise Unreadable("it has no picture that can be decoded")
            stream.codec_context.thread_type = "AUTO"
            decoder, due_s = Decoder(container, stream), from_s
            kept: Frame | None = None
            kept_grid = np.zeros(0, np.float32)
            for time_s, frame in decoder.frames(from_s):
                if (time_s := round(time_s, 3)) >= to_s:
                    break
                if time_s < due_s:
                    continue
                due_s, image = (time_s // STEP_S + 1) * STEP_S, self._upright(frame)
                grid = np.asarray(image.convert("L").resize((_GRID, _GRID), Image.Resampling.BOX), np.float32)
                if kept and time_s - kept.start_s < _LONGEST_S and _is_repeat(grid, kept_grid):
                    continue
                if kept:
                    yield kept._replace(end_s=time_s)
                kept, kept_grid = Frame(time_s, time_s, image), grid
            else:
                self.damage = decoder.damage
            if kept:
                yield kept._replace(end_s=round(min(decoder.reached_s, to_s), 3))

    def _upright(self, frame: Any) -> Image.Image:
        scale = min(1, self._side / min(frame.width, frame.height))
        image = frame.to_image(
            width=round(frame.width * scale), height=round(frame.height * scale), interpolation="AREA"
        )
        return image.rotate(frame.rotation, expand=True)


def _is_repeat(grid: np.ndarray, earlier: np.ndarray) -> bool:
    change = grid - earlier
    # Exposure drifts, which moves every cell alike. Beyond a point, that is a new picture too.
    drift = np.median(change)
    local = np.abs(change - drift)
    local[:_STRIP] /= 4
    local[-_STRIP:] /= 4
    return bool(abs(drift) < 2 * _LEAST_CHANGE and local.max() < _LEAST_CHANGE)

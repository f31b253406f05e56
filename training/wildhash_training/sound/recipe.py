"""A recipe for a sound tower. `docs/sound.md` describes each setting."""

from typing import Annotated, Literal

from pydantic import Field

from wildhash_training.recipe import Count, Section, Share, Source, Weight

Seconds = Annotated[float, Field(ge=0.5, le=30)]
Positive = Annotated[int, Field(ge=1)]


class Data(Section):
    sounds: Source
    photos: Source | None = None  # for the second stage
    recordings_per_species: Positive = 20  # at most, in an epoch
    photos_per_species: Positive = 20
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.2  # of each species' recordings
    crop_seconds: Seconds = 10
    augment: bool = False


class Tower(Section):
    window_seconds: Seconds = 10
    blocks: Positive | None = None  # of whisper's, from the bottom
    lora_rank: Positive = 8
    refiner: Count = 128


class Schedule(Section):
    text_epochs: Count = 30
    photo_epochs: Count = 10
    photo_weight: Weight = 0.1
    ramp_epochs: Count = 2
    code_epochs: Positive = 100
    batch: Annotated[int, Field(ge=2)] = 64
    learning_rate: Weight = 1e-4
    weight_decay: Share = 0.01
    precision: Literal["auto", "no", "bf16", "fp16"] = "auto"

    @property
    def epochs(self) -> int:
        return self.text_epochs + self.photo_epochs


class SoundRecipe(Section):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    kind: Literal["sound"]
    backbone: str
    bundle: str | None = None  # whose space to join; the default bundle if None
    start_from: str | None = None  # an adapter of the same shape, or "whisper" for the one in the package
    licence: str = "not stated"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    data: Data
    tower: Tower = Tower()
    schedule: Schedule = Schedule()

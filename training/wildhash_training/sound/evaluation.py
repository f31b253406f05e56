"""`wildhash evaluate`, for sound."""

import json
from pathlib import Path

from wildhash import Library
from wildhash.cli import output
from wildhash.errors import WildhashError
from wildhash.home import home
from wildhash.model import find_bundle
from wildhash.model.sound import HOW_TO_GET_ONE, find_sound_tower
from wildhash_training.evaluation.study import gallery_examples
from wildhash_training.sound.soundscapes import score_soundscapes
from wildhash_training.sound.study import Score, SoundStudy, gallery_recordings


def evaluate_sound(
    model: str | None, sound: str | None, sounds: Path | None, photos: Path | None, soundscapes: Path | None,
    library: Path | None, out: Path, form: str,
) -> None:  # fmt: skip
    """The files are indexed in `library` or, so that the next run need not encode them, in one among the caches."""
    bundle = find_bundle(model)
    if (tower := find_sound_tower(sound, bundle)) is None:
        raise WildhashError(f"no sound tower is installed. Name one with --sound, or get one with: {HOW_TO_GET_ONE}")
    scores: list[Score] = []
    folder = library or home() / "evaluations" / f"{bundle.code_id[:8]}-{tower.sound_id[:8]}"
    with Library(folder, bundle, sound=tower.folder) as opened:
        if sounds:
            scores += SoundStudy(
                opened, gallery_recordings(sounds), gallery_examples(photos) if photos else []
            ).scores()
        if soundscapes:
            scores += score_soundscapes(opened, tower, soundscapes)
    rows = [score._asdict() for score in scores]
    report = json.dumps({"model": bundle.name, "sound": tower.name, "rows": rows}, indent=2)
    if form == "json":
        print(report)
    else:
        shown = (
            {key: f"{value:.1f}" if isinstance(value, float) else value for key, value in row.items()} for row in rows
        )
        output.write_table(shown, Score._fields)
    out.mkdir(parents=True, exist_ok=True)
    (out / "sound-evaluation.json").write_text(report + "\n", "utf-8")
    output.note(f"Wrote sound-evaluation.json in {out}")

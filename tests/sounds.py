"""Made-up recordings and videos, and a real classifier small enough to tell their tones apart in a millisecond."""

import json

import av
import numpy as np

RATE = 16_000
# Each species is one pitch.
VOICES = {
    "Strix aluco_Tawny Owl": 500,
    "Tyto alba_Barn Owl": 1000,
    "Ardea cinerea_Gray Heron": 2000,
    "Parus major_Great Tit": 4000,
}
OWL, BARN_OWL, HERON, TIT = VOICES.values()


def tone(hertz, seconds, rate=RATE):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def chorus(seconds, calls=(), seed=0):
    """Faint hiss, with a tone for each (hertz, start, end)."""
    samples = np.random.default_rng(seed).normal(0, 0.01, round(seconds * RATE)).astype(np.float32)
    for hertz, start, end in calls:
        samples[round(start * RATE) :][: round((end - start) * RATE)] += tone(hertz, end - start)
    return samples


def write_sound(path, samples, rate=RATE, codec="pcm_s16le", channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        _mux_sound(container, container.add_stream(codec, rate, layout=_LAYOUTS[channels]), samples, rate, channels)
    return path


def write_video(path, pictures, samples=None):
    """Each picture lasts a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", 5, width=pictures[0].width, height=pictures[0].height, bit_rate=2_000_000)
        if samples is not None:
            _mux_sound(container, container.add_stream("aac", RATE, layout="mono"), samples, RATE, 1)
        for picture in pictures:
            for _ in range(5):
                container.mux(video.encode(av.VideoFrame.from_image(picture)))
        container.mux(video.encode())
    return path


def write_classifier(folder, voices=VOICES):
    """An ONNX model that takes a second of samples, and gives a logit for the strength of each pitch."""
    import onnx.parser

    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]> tones (float[n,{RATE}] audio) => (float[n,{len(voices)}] scores)
        <float six = {{6}}> {{
            a = MatMul(audio, sines) b = MatMul(audio, cosines) aa = Mul(a, a) bb = Mul(b, b) power = Add(aa, bb)
            level = Sqrt(power) scores = Sub(level, six)
        }}""")
    phases = 2 * np.pi * np.outer(np.arange(RATE) / RATE, list(voices.values()))
    for name, wave in (("sines", np.sin), ("cosines", np.cos)):
        model.graph.initializer.append(onnx.numpy_helper.from_array((wave(phases) * 48 / RATE).astype("f"), name))
    onnx.save(model, folder / "tones.onnx")
    (folder / "labels.txt").write_text("\n".join(voices))
    (folder / "classifier.json").write_text(json.dumps({"sample_rate": RATE}))
    return folder


_LAYOUTS = {1: "mono", 2: "stereo", 4: "quad", 6: "5.1"}


def _mux_sound(container, stream, samples, rate, channels):
    for at in range(0, len(samples), 8192):
        planes = np.tile(np.asarray(samples[at : at + 8192], "f"), (channels, 1))
        frame = av.AudioFrame.from_ndarray(planes, "fltp", _LAYOUTS[channels])
        frame.sample_rate, frame.pts = rate, at
        container.mux(stream.encode(frame))
    container.mux(stream.encode())

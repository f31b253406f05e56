"""Our towers, tokenizers and preprocessing against those of the libraries that the weights come from."""

import open_clip
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

from wildhash.errors import WildhashError
from wildhash_training.towers import load_backbone

TEXTS = [
    "Heron catching a fish!",
    "Strix aluco",
    "a bird's nest, with 3 eggs",
    "Graureiher über dem Fluss",
    "word " * 90,
]


@pytest.fixture(scope="module")
def photo(manifest):
    return Image.open(manifest.parent / "blue tit" / "0.jpg").convert("RGB")


def embeddings(name, photo):
    backbone = load_backbone(str(name))
    pixels = torch.tensor(backbone.photo_input.pixels(photo))[None].float()
    return backbone.photo(pixels), backbone.text(backbone.text_inputs(TEXTS))


@torch.no_grad()
def assert_equals_open_clip(name, source, photo):
    model, _, preprocess = open_clip.create_model_and_transforms(source)
    theirs = (
        model.eval().encode_image(preprocess(photo)[None]),
        model.encode_text(open_clip.get_tokenizer(source)(TEXTS)),
    )
    for pair in zip(embeddings(name, photo), theirs, strict=True):
        assert torch.cosine_similarity(*pair).min() > 0.999


def test_a_clip_layout_equals_open_clip(small_clip, photo):
    assert_equals_open_clip(small_clip, f"local-dir:{small_clip}", photo)


@pytest.mark.slow
def test_real_siglip_equals_open_clip(photo):
    folder = snapshot_download("timm/ViT-B-16-SigLIP", ignore_patterns=["*.bin"])
    assert_equals_open_clip("hf-hub:timm/ViT-B-16-SigLIP", f"local-dir:{folder}", photo)


@pytest.mark.slow
@torch.no_grad()
def test_real_siglip2_equals_transformers(photo):
    name = "google/siglip2-base-patch16-224"
    padding = {"padding": "max_length", "max_length": 64, "truncation": True, "return_tensors": "pt"}
    inputs = transformers.AutoProcessor.from_pretrained(name)(
        text=[text.lower() for text in TEXTS], images=photo, **padding
    )
    theirs = transformers.AutoModel.from_pretrained(name)(input_ids=inputs.input_ids, pixel_values=inputs.pixel_values)
    for pair in zip(embeddings("siglip2", photo), (theirs.image_embeds, theirs.text_embeds), strict=True):
        assert torch.cosine_similarity(*pair).min() > 0.999


def test_a_backbone_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(WildhashError, match="could not load the backbone"):
        load_backbone(str(tmp_path))

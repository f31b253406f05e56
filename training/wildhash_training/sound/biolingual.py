"""BioLingual as it was published: CLAP's sound and text towers, in a space of their own, with untrained heads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from wildhash.errors import WildhashError
from wildhash.model.sound.labels import Label
from wildhash.model.text_input import TextInput, Tokenizer
from wildhash.names.checklists import read_species_list
from wildhash_training.dataset import Species
from wildhash_training.heads import Head, project_heads
from wildhash_training.progress import track
from wildhash_training.sound.model import SoundModel
from wildhash_training.sound.recordings import NOISE, sample_windows, spectrogram
from wildhash_training.sound.towers import ClapEncoder, load_sound_backbone

_CONTEXT = 32  # tokens
_SAMPLE_WINDOWS = 512
_BACKGROUND = ("Wind", "Rain", "Engine", "Human speech", "Silence")


class ClapText(nn.Module):
    """Takes token ids, padded to a fixed length."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder, self.projection = model.text_model, model.text_projection
        self.pad: int = model.config.text_config.pad_token_id

    def forward(self, ids: Tensor) -> Tensor:
        pooled = self.encoder(ids.long(), attention_mask=(ids != self.pad).long()).pooler_output
        return functional.normalize(self.projection(pooled), dim=-1)


class PairedModel(SoundModel):
    """A sound tower that brings its text tower with it."""

    text: ClapText
    text_head: Head
    tokenizer: Tokenizer

    def text_inputs(self, texts: Sequence[str]) -> Tensor:
        return torch.tensor([self.tokenizer(text) for text in texts], dtype=torch.int32)

    def adapter_weights(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.weights().items() if not name.startswith(("sound.", "text."))}


@torch.no_grad()
def pretrained_pair(name: str, backbone_name: str, sounds: Path, species_list: Path, bits: int) -> PairedModel:
    """The heads are fitted to `sounds`, which need no labels, and to the listed names, which are its classes."""
    labels = map(Label.parse, read_species_list(species_list))
    species = [Species(label.scientific, label.common) for label in labels]
    backbone = load_sound_backbone(backbone_name)
    if not isinstance(backbone.encoder, ClapEncoder):
        raise WildhashError(f"'{backbone_name}' has no text tower of its own. Train it, with: wildhash train whisper")
    clap = backbone.pretrained
    about: dict[str, Any] = {"name": name, "licence": "that of its backbone", "space": None, "bits": bits}
    about |= {"scale": float(clap.logit_scale_a.exp()), "alike": 0.8, "any_text": True}
    model = PairedModel(backbone, clap.config.projection_dim, bits, about)
    special = transformers.AutoTokenizer.from_pretrained(backbone.name)
    rules = TextInput(
        "tokenizer.json", _CONTEXT, [special.bos_token_id], [special.eos_token_id], special.pad_token_id, False, False
    )
    model.text, model.tokenizer = ClapText(clap), Tokenizer(rules, special.backend_tokenizer.to_str().encode())
    model.species = [*species, NOISE, *(Species("", text) for text in _BACKGROUND)]
    model.eval()
    names = model.text_inputs([one.common or one.scientific for one in model.species])
    model.classes = torch.cat([model.text(some) for some in track(names.split(64), "Embedding names")])
    windows = torch.stack([spectrogram(w, backbone) for w in sample_windows(sounds, backbone.rules, _SAMPLE_WINDOWS)])
    embeddings = torch.cat([model.sound(some.float()) for some in track(windows.split(8), "Embedding sounds")])
    model.sound_head, model.text_head = project_heads(embeddings, model.classes, bits)
    return model.requires_grad_(False)

"""SigLIP, SigLIP 2 and CLIP checkpoints in the transformers format."""

from pathlib import Path
from typing import Any

import transformers
from PIL import Image
from torch import Tensor, nn
from transformers.utils import cached_file

from wildhash.errors import WildhashError
from wildhash.model.photo_input import PhotoInput
from wildhash.model.text_input import TextInput, Tokenizer
from wildhash_training.towers.block import Attention, Block, Tokens, split_qkv
from wildhash_training.towers.tower import Backbone, PhotoTower, TextTower


class SiglipPhoto(PhotoTower):
    """Pools by letting one learned probe attend to every token."""

    def __init__(self, vision: Any, settings: dict[str, Any]) -> None:
        super().__init__(_blocks(vision, causal=False), settings["image_mean"], settings["image_std"])
        head = vision.head
        self.embeddings, self.norm, self.probe = vision.embeddings, vision.post_layernorm, head.probe
        self.q, self.k, self.v = split_qkv(head.attention.in_proj_weight, head.attention.in_proj_bias)
        self.attention, self.out = Attention(head.attention.num_heads), head.attention.out_proj
        self.mlp = nn.Sequential(head.layernorm, head.mlp.fc1, _activation(head.mlp), head.mlp.fc2)

    def patches(self, pixels: Tensor) -> Tensor:
        embeddings = self.embeddings
        return embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2) + embeddings.position_embedding.weight

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        x = self.norm(tokens.vectors)
        probe = self.q(self.probe).expand(x.shape[0], -1, -1)
        pooled = self.out(self.attention(probe, self.k(x), self.v(x), tokens.sizes))[:, 0].float()
        return pooled + self.mlp(pooled)


class ClipPhoto(PhotoTower):
    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        vision = model.vision_model
        super().__init__(_blocks(vision, causal=False), settings["image_mean"], settings["image_std"])
        self.embeddings = nn.Sequential(vision.embeddings, vision.pre_layrnorm)
        self.projection = nn.Sequential(vision.post_layernorm, model.visual_projection)

    def patches(self, pixels: Tensor) -> Tensor:
        return self.embeddings(pixels)

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        return self.projection(tokens.vectors[:, 0])


def load(name: str) -> Backbone:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = transformers.AutoConfig.from_pretrained(name).model_type
    if kind not in ("siglip", "clip"):
        raise WildhashError(f"'{name}' is a {kind} model. Use SigLIP or CLIP, or an open_clip model as hf-hub:NAME.")
    model = transformers.AutoModel.from_pretrained(name, dtype="float32")
    settings = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    causal, text = kind == "clip", model.text_model
    projection = model.text_projection if causal else text.head
    positions = text.embeddings.position_embedding.weight
    resample = Image.Resampling(settings["resample"]).name.lower()
    return Backbone(
        name,
        ClipPhoto(model, settings) if causal else SiglipPhoto(model.vision_model, settings),
        TextTower(_blocks(text, causal), positions, text.final_layer_norm, projection),
        PhotoInput(model.config.vision_config.image_size, "crop" if causal else "squash", resample),
        _tokenizer(name, len(positions), causal),
        text.embeddings.token_embedding.weight.detach(),
        projection.out_features,
        model.state_dict(),
    )


def _tokenizer(name: str, context: int, causal: bool) -> Tokenizer:
    # SigLIP 2's SentencePiece file gives the same tokens as its tokenizer.json, and loads eight times faster.
    if path := cached_file(name, "tokenizer.model", _raise_exceptions_for_missing_entries=False):
        import sentencepiece

        pieces = sentencepiece.SentencePieceProcessor(path)
        rules = TextInput("tokenizer.model", context, [], [pieces.eos_id()], pieces.pad_id(), True, False)
        return Tokenizer(rules, Path(path).read_bytes())
    special = transformers.AutoTokenizer.from_pretrained(name)
    start, pad = ([special.bos_token_id], None) if causal else ([], special.pad_token_id)
    rules = TextInput("tokenizer.json", context, start, [special.eos_token_id], pad, True, not causal)
    return Tokenizer(rules, Path(cached_file(name, "tokenizer.json")).read_bytes())


def _blocks(tower: Any, causal: bool) -> list[Block]:
    return [
        Block(
            layer.layer_norm1,
            [layer.self_attn.q_proj, layer.self_attn.k_proj, layer.self_attn.v_proj],
            Attention(layer.self_attn.num_heads, causal),
            layer.self_attn.out_proj,
            layer.layer_norm2,
            layer.mlp.fc1,
            _activation(layer.mlp),
            layer.mlp.fc2,
        )
        for layer in tower.encoder.layers
    ]


def _activation(mlp: Any) -> nn.Module:
    return nn.GELU("tanh") if mlp.config.hidden_act == "gelu_pytorch_tanh" else mlp.activation_fn

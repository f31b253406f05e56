"""Any open_clip model. The common transformer layouts are opened up into blocks, and the rest are taken whole."""

import logging
from pathlib import Path
from typing import Any

import open_clip
import tokenizers
import torch
from huggingface_hub import snapshot_download
from open_clip import transformer
from timm.models.vision_transformer import VisionTransformer as TimmTransformer
from torch import Tensor, nn

from wildhash.errors import WildhashError
from wildhash.model.photo_input import PhotoInput
from wildhash.model.text_input import TextInput, Tokenizer
from wildhash_training.towers.block import Attention, Block, Tokens, split_qkv
from wildhash_training.towers.tower import Backbone, PhotoTower, TextTower, Tower

_FITS = {"squash": "squash", "shortest": "crop", "longest": "pad"}


class OpenClipPhoto(PhotoTower):
    """open_clip's own vision transformer, as in BioCLIP and BioCLIP 2."""

    def __init__(self, visual: Any, settings: dict[str, Any]) -> None:
        super().__init__(_blocks(visual.transformer, causal=False), settings["mean"], settings["std"])
        del visual.transformer
        self.visual = visual

    def patches(self, pixels: Tensor) -> Tensor:
        return self.visual._embeds(pixels)

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        pooled, _ = self.visual._pool(tokens.vectors)
        return pooled if self.visual.proj is None else pooled @ self.visual.proj


class TimmPhoto(PhotoTower):
    """timm's vision transformer, as in SigLIP."""

    def __init__(self, visual: Any, settings: dict[str, Any]) -> None:
        blocks = [
            Block(
                block.norm1,
                split_qkv(block.attn.qkv.weight, block.attn.qkv.bias),
                Attention(block.attn.num_heads),
                block.attn.proj,
                block.norm2,
                block.mlp.fc1,
                block.mlp.act,
                block.mlp.fc2,
            )
            for block in visual.trunk.blocks
        ]
        super().__init__(blocks, settings["mean"], settings["std"])
        del visual.trunk.blocks
        self.trunk, self.head = visual.trunk, visual.head

    def patches(self, pixels: Tensor) -> Tensor:
        return self.trunk.norm_pre(self.trunk._pos_embed(self.trunk.patch_embed(pixels)))

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        return self.head(self.trunk.forward_head(self.trunk.norm(tokens.vectors)))


class WholePhoto(PhotoTower):
    def __init__(self, visual: nn.Module, settings: dict[str, Any]) -> None:
        super().__init__([], settings["mean"], settings["std"])
        self.visual = visual

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        return _pooled(self.visual(tokens.vectors))


class WholeText(Tower):
    """Takes token ids."""

    def __init__(self, model: Any) -> None:
        super().__init__([])
        del model.visual
        self.model = model

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        return self.model.encode_text(tokens.vectors.long())


def load(name: str) -> Backbone:
    logging.getLogger("open_clip").setLevel(logging.ERROR)
    model = open_clip.create_model(name, require_pretrained=True).eval()
    settings = open_clip.get_model_preprocess_cfg(model)
    side = settings["size"] if isinstance(settings["size"], int) else settings["size"][0]
    original = open_clip.get_tokenizer(_tokenizer_source(name))
    with torch.no_grad():
        dimensions = model.encode_text(original(["a bird"])).shape[-1]
    photo = _photo_tower(model.visual, settings)
    text, table = _text_tower(model)
    return Backbone(
        name,
        photo,
        text,
        PhotoInput(side, _FITS[settings["resize_mode"]], settings["interpolation"]),
        _tokenizer(original, padded=not (isinstance(text, TextTower) and text.causal)),
        table,
        dimensions,
    )


def _photo_tower(visual: Any, settings: dict[str, Any]) -> PhotoTower:
    if type(visual) is transformer.VisionTransformer and _is_plain(visual.transformer):
        return OpenClipPhoto(visual, settings)
    trunk: Any = getattr(visual, "trunk", None)
    if type(trunk) is TimmTransformer:
        block = trunk.blocks[0]
        extras = (block.ls1, block.attn.q_norm, block.attn.norm, block.mlp.norm)
        if type(block.mlp).__name__ == "Mlp" and all(isinstance(extra, nn.Identity) for extra in extras):
            return TimmPhoto(visual, settings)
    return WholePhoto(visual, settings)


def _text_tower(model: Any) -> tuple[Tower, Tensor | None]:
    text = getattr(model, "text", model)
    if type(text) in (open_clip.CLIP, transformer.TextTransformer) and getattr(text, "cls_emb", None) is None:
        causal = text.attn_mask is not None
        pooling = text.text_pool_type if text is model else text.pool_type
        masks_padding = getattr(text, "use_pad_mask", False)
        if pooling == ("argmax" if causal else "last") and _is_plain(text.transformer) and not masks_padding:
            blocks = _blocks(text.transformer, causal)
            tower = TextTower(blocks, text.positional_embedding, text.ln_final, _as_layer(text.text_projection))
            return tower, text.token_embedding.weight.detach()
    return WholeText(model), None


def _is_plain(stack: Any) -> bool:
    block = stack.resblocks[0]
    return type(block) is transformer.ResidualAttentionBlock and isinstance(block.ls_1, nn.Identity)


def _blocks(stack: Any, causal: bool) -> list[Block]:
    return [
        Block(
            block.ln_1,
            split_qkv(block.attn.in_proj_weight, block.attn.in_proj_bias),
            Attention(block.attn.num_heads, causal),
            block.attn.out_proj,
            block.ln_2,
            block.mlp.c_fc,
            block.mlp.gelu,
            block.mlp.c_proj,
        )
        for block in stack.resblocks
    ]


def _as_layer(projection: nn.Module | Tensor | None) -> nn.Module:
    if not isinstance(projection, Tensor):
        return projection or nn.Identity()
    layer = nn.Linear(len(projection), projection.shape[1], bias=False)
    layer.weight = nn.Parameter(projection.detach().T.contiguous())
    return layer


def _pooled(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]


def _tokenizer_source(name: str) -> str:
    """A folder where possible. Given a repository, transformers insists on asking the hub for a file that it lacks."""
    if not name.startswith("hf-hub:"):
        return name
    folder = Path(snapshot_download(name.removeprefix("hf-hub:"), allow_patterns=["*.json", "*.txt", "*.model"]))
    return f"local-dir:{folder}" if (folder / "tokenizer.json").exists() else name


def _tokenizer(original: Any, padded: bool) -> Tokenizer:
    """The same tokens from the `tokenizers` library, which is all that a device has."""
    if isinstance(original, open_clip.SimpleTokenizer):
        content, pad = _clip_tokenizer(original), 0
    elif isinstance(original, open_clip.tokenizer.HFTokenizer):
        content, pad = original.tokenizer.backend_tokenizer, original.pad_token_id
    else:
        raise WildhashError(f"this model's tokenizer, {type(original).__name__}, can't run without torch.")
    marks = original.encode("", add_special_tokens=True)
    cleaned = original.clean_fn("A.")
    rules = TextInput(
        "tokenizer.json",
        original.context_length,
        start=marks[:-1],
        end=marks[-1:],
        pad=pad if padded else None,
        lower_case="a" in cleaned,
        strip_punctuation="." not in cleaned,
    )
    return Tokenizer(rules, content.to_str().encode())


def _clip_tokenizer(original: Any) -> tokenizers.Tokenizer:
    merges = sorted(original.bpe_ranks, key=original.bpe_ranks.get)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(original.encoder, merges, end_of_word_suffix="</w>"))
    steps = tokenizers.pre_tokenizers
    words = steps.Split(tokenizers.Regex(original.pat.pattern), behavior="removed", invert=True)
    tokenizer.pre_tokenizer = steps.Sequence([words, steps.ByteLevel(add_prefix_space=False, use_regex=False)])
    return tokenizer

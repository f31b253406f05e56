"""A pre-norm transformer block made of plain `Linear` layers, so that LoRA and int8 reach every one of them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

LAYERS = ("q", "k", "v", "out", "fc1", "fc2")


class Tokens(NamedTuple):
    """What passes from block to block."""

    vectors: Tensor  # [batch, tokens, width]
    sizes: Tensor | None = None  # [batch, tokens]: how many patches each stands for, once some are merged


class Attention(nn.Module):
    """The weightless part of attention. It is a module so that an export can swap in its runtime's fused kernel."""

    def __init__(self, heads: int, causal: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.causal = causal

    def forward(self, q: Tensor, k: Tensor, v: Tensor, sizes: Tensor | None) -> Tensor:
        q, k, v = (x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in (q, k, v))
        # Spelled out, this trains twice as fast on a CPU as scaled_dot_product_attention, and converts to TFLite.
        scores = (q * q.shape[-1] ** -0.5) @ k.transpose(2, 3)
        if sizes is not None:
            scores = scores + sizes.log()[:, None, None].to(scores.dtype)
        if self.causal:
            scores = scores + torch.full(scores.shape[-2:], -1e4, device=scores.device).triu(1)
        return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """A backbone's own layers, with three optional shortcuts (see `shortcuts.py`).

    `queries` are the only positions that go on past attention. `memory` holds constant keys and values that stand in
    for positions no longer computed. `merge_to` is how many tokens are left once the most alike are merged.
    """

    queries: Tensor | None
    memory: nn.Parameter | None

    def __init__(
        self, norm1: nn.Module, qkv: list[nn.Linear], attention: Attention, out: nn.Linear, norm2: nn.Module,
        fc1: nn.Linear, activation: nn.Module, fc2: nn.Linear,
    ) -> None:  # fmt: skip
        super().__init__()
        self.q, self.k, self.v = qkv
        self.norm1, self.attention, self.out = norm1, attention, out
        self.norm2, self.fc1, self.activation, self.fc2 = norm2, fc1, activation, fc2
        self.register_buffer("queries", None, persistent=False)
        self.register_parameter("memory", None)
        self.merge_to: int | None = None

    def forward(self, tokens: Tokens) -> Tokens:
        x, sizes = tokens
        normed = self.norm1(x)
        k, v = self.k(normed), self.v(normed)
        if self.memory is not None:
            k, v = (
                torch.cat([live, constant.to(live.dtype).expand(live.shape[0], -1, -1)], 1)
                for live, constant in zip((k, v), self.memory, strict=True)
            )
        if self.queries is not None:
            x, normed = x.index_select(1, self.queries), normed.index_select(1, self.queries)
        x = x + self.out(self.attention(self.q(normed), k, v, sizes))
        if self.merge_to is not None:
            x, sizes = merge_tokens(Tokens(x, sizes), self.norm2(x), self.merge_to)
        return Tokens(x + self.fc2(self.activation(self.fc1(self.norm2(x)))), sizes)


def merge_tokens(tokens: Tokens, features: Tensor, count: int) -> Tokens:
    """Average even tokens into the odd ones they most resemble, until `count` are left (Bolya et al., ToMe).

    Selection is written as products with 0/1 matrices, since TFLite has no built-in scatter that adds.
    """
    x, sizes = tokens
    with torch.autocast(x.device.type, enabled=False):
        features = functional.normalize(features.detach().float(), dim=-1)
        likeness, partner = (features[:, ::2] @ features[:, 1::2].transpose(1, 2)).max(-1)
        even, odd = (torch.arange(n, device=x.device) for n in ((x.shape[1] + 1) // 2, x.shape[1] // 2))
        # The first token stays, and stays first: some towers pool it.
        staying = (2.0 * (even == 0) - likeness).topk(count - len(odd)).indices
        keep = (staying[:, :, None] == even).float()
        join = (partner[:, None] == odd[:, None]).float() * (1 - keep.sum(1, keepdim=True))

        def merged(values: Tensor) -> Tensor:
            return torch.cat([keep @ values[:, ::2], values[:, 1::2] + join @ values[:, ::2]], 1)

        weights = torch.ones_like(x[..., :1]) if sizes is None else sizes[..., None]
        totals = merged(weights)
        return Tokens(merged(x * weights) / totals, totals[..., 0])


def split_qkv(weight: Tensor, bias: Tensor | None) -> list[nn.Linear]:
    """Three layers that view a fused projection. peft would silently skip it, and int8 needs them apart too."""
    layers = []
    for part, rows in enumerate(weight.detach().chunk(3)):
        layer = nn.Linear(rows.shape[1], len(rows), bias=bias is not None, device="meta")
        layer.weight = nn.Parameter(rows)
        if bias is not None:
            layer.bias = nn.Parameter(bias.detach().chunk(3)[part])
        layers.append(layer)
    return layers

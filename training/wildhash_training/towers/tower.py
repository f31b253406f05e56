"""A tower is a stem, a stack of blocks and a pool. Training cuts it in two, and caches the frozen lower part."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildhash.model.photo_input import PhotoInput
from wildhash.model.text_input import Tokenizer
from wildhash_training.towers.block import Block, Tokens


class Tower(nn.Module):
    """An architecture that we don't know has no blocks: it can be exported and given heads, but not LoRA."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    @property
    def stack(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def stem(self, inputs: Tensor) -> Tensor:
        return inputs

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        raise NotImplementedError

    def lower(self, inputs: Tensor, depth: int) -> Tokens:
        """The tokens that enter block `depth`."""
        tokens = Tokens(self.stem(inputs))
        for block in self.stack[:depth]:
            tokens = block(tokens)
        return tokens

    def upper(self, tokens: Tokens, depth: int, inputs: Tensor | None = None) -> Tensor:
        """Unit embeddings, from what `lower` gave. A text tower needs its inputs again, to see where each text ends."""
        for block in self.stack[depth:]:
            tokens = block(tokens)
        return functional.normalize(self.pool(tokens, inputs).float(), dim=-1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.upper(self.lower(inputs, 0), 0, inputs)


class PhotoTower(Tower):
    """Takes pixels from 0 to 255, as [batch, side, side, 3]."""

    gain: Tensor
    offset: Tensor

    def __init__(self, blocks: Sequence[Block], mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__(blocks)
        self.register_buffer("gain", 1 / (255 * torch.tensor(deviation)))
        self.register_buffer("offset", -torch.tensor(mean) / torch.tensor(deviation))

    def stem(self, inputs: Tensor) -> Tensor:
        return self.patches((inputs * self.gain + self.offset).permute(0, 3, 1, 2)).float()

    def patches(self, pixels: Tensor) -> Tensor:
        return pixels


class TextTower(Tower):
    """Takes token vectors, so that their table stays out of the graph, and pools the last token.

    A causal tower takes any length, and ignores trailing rows of zeros.
    """

    def __init__(self, blocks: Sequence[Block], positions: Tensor, norm: nn.Module, projection: nn.Module) -> None:
        super().__init__(blocks)
        self.positions = nn.Parameter(positions.detach())
        self.norm = norm
        self.projection = projection
        self.causal = blocks[0].attention.causal

    def stem(self, inputs: Tensor) -> Tensor:
        return inputs + self.positions[: inputs.shape[1]]

    def pool(self, tokens: Tokens, inputs: Tensor | None) -> Tensor:
        if not self.causal or inputs is None:
            return self.projection(self.norm(tokens.vectors[:, -1]))
        present = (inputs.abs().sum(-1) > 0).float()
        last = present - functional.pad(present[:, 1:], (0, 1))
        return self.projection(self.norm((tokens.vectors[:, : last.shape[1]] * last[..., None]).sum(1)))


@dataclass
class Backbone:
    """A pretrained pair of towers, with the runtime's own preprocessing."""

    name: str
    photo: PhotoTower
    text: Tower
    photo_input: PhotoInput
    tokenizer: Tokenizer
    token_table: Tensor | None  # None where the text tower takes ids
    dimensions: int
    checkpoint: dict[str, Tensor] = field(default_factory=dict)  # the base weights, by their names on the hub

    def text_inputs(self, texts: Sequence[str]) -> Tensor:
        """What the text tower takes for these texts, padded to its context."""
        context = self.tokenizer.rules.context
        ids = torch.tensor([(self.tokenizer(text) + [-1] * context)[:context] for text in texts])
        if self.token_table is None:
            return ids.clamp(min=0).int()
        return self.token_table[ids] * (ids >= 0)[..., None]

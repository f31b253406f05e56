"""Embeddings remembered from step to step, so that a large batch costs only a few passes through an encoder."""

import torch
from torch import Tensor

from wildhash_training.features import Feed


class Bank:
    """The latest embedding of each item in a feed, and what the model made of it before this run."""

    def __init__(self, feed: Feed, original: Tensor | None = None) -> None:
        self.feed = feed
        self.latest = feed.embeddings()
        self.original = self.latest.clone() if original is None else original

    def __len__(self) -> int:
        return len(self.latest)

    def draw(self, rows: Tensor, fresh: int) -> Tensor:
        """Embeddings of `rows`. The first `fresh` go through the encoder, and carry its gradient."""
        if not fresh or not len(rows) or not self.feed.is_tuned:
            return self.latest[rows]
        encoded = self.feed.embed(rows[:fresh].tolist())
        self.latest[rows[:fresh]] = encoded.detach()
        return torch.cat([encoded, self.latest[rows[fresh:]]])

    def sample(self, count: int, start: int = 0) -> Tensor:
        """Random rows, from `start` on."""
        return start + torch.randperm(len(self) - start)[:count]

    def refresh(self) -> None:
        self.latest = self.feed.embeddings()

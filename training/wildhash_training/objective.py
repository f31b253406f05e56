"""The parts of a model that a run trains, and the loss of a batch."""

import math
import os

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildhash_training import losses
from wildhash_training.heads import Head, HeadInTraining
from wildhash_training.material import Batch, Material
from wildhash_training.model import HashModel, refined
from wildhash_training.recipe import Recipe

K = lambda name, default: float(os.environ.get("K_" + name, default))
# CLIP and SigLIP were pretrained with cosines scaled by about 100.
_EMBEDDING_SCALE = 100.0
_FIRST_CODE_SCALE = 30.0


class Objective(nn.Module):
    """Holds copies of the heads that are easier to train, until `fold` puts them back into the model."""

    def __init__(self, model: HashModel, material: Material, recipe: Recipe, lora: list[nn.Parameter]) -> None:
        super().__init__()
        self.lora = nn.ParameterList(lora)
        self.log_code_scale = nn.Parameter(torch.tensor(math.log(_FIRST_CODE_SCALE)))
        self._material, self._recipe = material, recipe
        width, settings = model.backbone.dimensions, recipe.heads
        photos, texts = material.photos.latest[material.train_rows], material.general_texts.latest
        self._text_centre = texts.mean(0)

        def prepared(head: Head, sample: Tensor, hidden: int, outputs: int, batch_norm: bool) -> HeadInTraining:
            is_new = bool(hidden) and head.hidden is None
            if is_new:
                head.add_mlp(width, hidden, outputs, at_zero=head is model.refiner or head.direct is not None)
            return HeadInTraining(head.to(sample.device), sample, batch_norm, fresh_mlp=is_new)

        self.photo_head = prepared(model.photo_head, photos, settings.hidden, model.bits, settings.batch_norm)
        self.text_head = prepared(model.text_head, texts, settings.hidden, model.bits, settings.batch_norm)
        self.refiner = prepared(model.refiner, texts, settings.refiner, width, batch_norm=False)
        self.refiner.shrink_output(K("RS", 0.02))

    def fold(self, model: HashModel) -> None:
        model.photo_head, model.text_head = self.photo_head.folded(), self.text_head.folded()
        model.refiner = self.refiner.folded()

    def forward(self, rows: Tensor, tuning: bool, ramp: float) -> dict[str, Tensor]:
        """Each weighted term. `ramp` is how far the curriculum has brought in the terms besides alignment."""
        weights = self._recipe.loss
        batch = self._material.batch(rows, self._recipe.schedule.batch, tuning)
        names = refined(self.refiner, batch.names)
        terms = {}
        if weights.embedding_contrast:
            terms["embedding_contrast"] = losses.contrast(_embedding_scores(names, batch.photos), batch.own)
        texts = refined(self.refiner, batch.anchor_texts) if weights.embedding_anchor or weights.code_anchor else names
        if weights.embedding_anchor:
            terms["embedding_anchor"] = losses.ranking_drift(
                K("AS", 1) * _embedding_scores(texts, batch.anchor_photos),
                K("AS", 1) * _embedding_scores(batch.original_texts, batch.original_photos),
            )
        if weights.trains_codes:
            terms |= self._code_terms(batch, names.detach() if K("DET", 0) else names)
        if weights.code_anchor:
            terms["code_anchor"] = self._code_anchor(batch.anchor_photos.detach(), texts.detach())
        return {
            name: term * weight * (1.0 if name == "alignment" else ramp)
            for name, term in terms.items()
            if (weight := getattr(weights, name))
        }

    def _code_terms(self, batch: Batch, names: Tensor) -> dict[str, Tensor]:
        weights = self._recipe.loss
        photo_logits, name_logits = self.photo_head(batch.photos), self.text_head(names)
        with torch.autocast(names.device.type, enabled=False):
            sides = (photo_logits, name_logits)
            return {
                "alignment": losses.alignment(name_logits[batch.own], photo_logits, weights.straight_through == "all"),
                "coding_rate": torch.stack(
                    [losses.coding_rate(side, weights.coding_rate_form) for side in sides]
                ).mean(),
                "logit_penalty": torch.stack([side.square().mean() for side in sides]).mean(),
                "code_contrast": losses.contrast(self._code_scores(name_logits, photo_logits), batch.own),
            }

    def _code_anchor(self, photos: Tensor, texts: Tensor) -> Tensor:
        """Codes should rank as the embeddings do, on any subject.

        Photos of a few hundred species leave most subjects out, so some are made up: a blend of two photos,
        pushed toward one of the general texts.
        """
        blends = photos.lerp(photos[torch.randperm(len(photos))], torch.rand_like(photos[:, :1]) * K("MIX", 0.5))
        subjects = texts[torch.randint(len(texts), (len(photos),))] - self._text_centre
        made_up = functional.normalize(blends + subjects * torch.rand_like(photos[:, :1]) * K("PUSH", 0.5), dim=-1)
        photos = torch.cat([photos, made_up])
        scores = self._code_scores(self.text_head(texts), self.photo_head(photos))
        return losses.ranking_drift(scores, K("CS", 1) * _embedding_scores(texts, photos))

    def _code_scores(self, text_logits: Tensor, photo_logits: Tensor) -> Tensor:
        """As a search scores them: the query's logits against the stored bits."""
        codes = losses.signs(photo_logits, self._recipe.loss.straight_through != "off")
        cosines = functional.normalize(text_logits, dim=-1) @ codes.T / codes.shape[1] ** 0.5
        return self.log_code_scale.exp() * cosines.float()


def _embedding_scores(texts: Tensor, photos: Tensor) -> Tensor:
    with torch.autocast(texts.device.type, enabled=False):
        return _EMBEDDING_SCALE * texts @ photos.T

"""Ways to compute fewer tokens. They cut operations, so they gain as much on a Pi as on x86.

Photos: merge tokens that look alike.

Text: SigLIP pads every text to 64 tokens and doesn't mask the padding, so it can't simply be cut. In SigLIP 2 the
words are read once, by the first block. From then on the meaning lives in some of the padding positions, always the
same ones, while the others, the words' own included, barely change with the text. So only those *slots* are computed,
and the other positions' keys and values become constants.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from wildhash.errors import WildhashError
from wildhash_training.towers.tower import Backbone, TextTower, Tower

_PROBE_BATCH = 16


def merge_photo_tokens(backbone: Backbone, plan: Mapping[int, int]) -> None:
    """`plan` maps a block to how many tokens are left after it."""
    tower, side = backbone.photo, backbone.photo_input.side
    count = tower.stem(torch.zeros(1, side, side, 3, device=tower.gain.device)).shape[1]
    for depth, left in sorted(plan.items()):
        if not 0 <= depth < len(tower.stack) or not count // 2 < left < count:
            raise WildhashError(
                f"can't merge to {left} tokens in block {depth}: the photo tower has {len(tower.stack)} blocks, "
                f"and one merge can leave {count // 2 + 1} to {count - 1} tokens there."
            )
        tower.stack[depth].merge_to = count = left


def use_text_slots(tower: Tower, slots: Sequence[int], memories: Sequence[Tensor]) -> None:
    """Compute only `slots` after the first block. Each later block gets the [keys, values] of the other positions."""
    first, *later = tower.stack
    first.queries = torch.tensor(slots, device=memories[0].device)
    later[-1].queries = torch.tensor([len(slots) - 1], device=memories[0].device)
    for block, memory in zip(later, memories, strict=True):
        block.memory = nn.Parameter(memory.float(), requires_grad=False)


def fit_text_slots(tower: Tower, inputs: Tensor, count: int) -> list[int]:
    """Keep the `count` positions whose keys and values, if held at their means, would move the embedding most."""
    if not isinstance(tower, TextTower) or tower.causal or not 1 <= count < inputs.shape[1]:
        raise WildhashError("`text_slots` is for padded text towers like SigLIP's, and must be below their context.")
    layers = [layer for block in tower.stack[1:] for layer in (block.k, block.v)]
    outputs: list[Tensor] = []
    hooks = [layer.register_forward_hook(lambda _, __, output: outputs.append(output)) for layer in layers]
    totals, effects = torch.tensor(0.0), torch.zeros(inputs.shape[1], device=inputs.device)
    for batch in inputs.split(_PROBE_BATCH):
        outputs.clear()
        embeddings = tower(batch.clone().requires_grad_())
        gradients = torch.autograd.grad((embeddings * torch.randn_like(embeddings)).sum(), outputs)
        totals = totals + torch.stack([output.detach().float().sum(0) for output in outputs])
        for output, gradient in zip(outputs, gradients, strict=True):
            values = output.detach().float()
            effects += ((values - values.mean(0)) * gradient).sum(-1).square().sum(0)
    for hook in hooks:
        hook.remove()
    effects[-1] = torch.inf  # the pooled position
    slots = sorted(effects.topk(count).indices.tolist())
    others = [position for position in range(len(effects)) if position not in slots]
    use_text_slots(tower, slots, list((totals / len(inputs))[:, others].unflatten(0, (-1, 2))))
    return slots

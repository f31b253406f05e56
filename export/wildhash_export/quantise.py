"""Deciding how each layer's inputs go into int8.

Dynamic int8 gives a whole tensor one scale, and a transformer has a few inputs that are a thousand times the rest:
left alone, they round everything else to zero. Three measures, all fitted on a few real inputs, keep the rest:

- The few far-out input channels bypass int8, through a thin float product.
- The others are evened out, and the weights take the inverse (as in SmoothQuant).
- The input of an MLP's second layer is scaled token by token.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from wildhash_export.graph import Graph, base_layer

_MOST_OUTLIERS = 16
_OUTLIER_RATIO = 4.0
_SMOOTHING = 0.6  # how much of a channel's excess moves from the inputs into the weights


class Int8Plan(NamedTuple):
    input_scales: Tensor  # multiplies the layer's inputs, and is 0 for those that bypass int8
    per_token: bool


@torch.no_grad()
def plan_int8(graph: Graph, inputs: Tensor) -> dict[str, Int8Plan]:
    """A plan for each layer that is worth it: those of the blocks, and any other that sees many tokens."""
    peaks: dict[nn.Module, Tensor] = {}
    names = {layer: name for name, layer in graph.layers().items()}

    def record(layer: nn.Module, arguments: tuple[Tensor]) -> None:
        rows = arguments[0].flatten(0, -2)
        if ".blocks." in names[layer] or len(rows) > 1:
            peaks[layer] = torch.maximum(rows.abs().amax(0), peaks.get(layer, rows.new_zeros(())))

    hooks = [layer.register_forward_pre_hook(record) for layer in names]
    for one in inputs:
        graph(one[None])
    for hook in hooks:
        hook.remove()
    return {names[layer]: _plan(base_layer(layer), peak) for layer, peak in peaks.items()}


def _plan(layer: nn.Linear, peaks: Tensor) -> Int8Plan:
    # A channel that was quiet in the sample may not be on other inputs, so none is amplified much.
    peaks = (peaks / peaks.median().clamp(min=1e-6)).clamp(min=0.5)
    strengths = layer.weight.norm(dim=0)
    strengths = (strengths / strengths.median().clamp(min=1e-6)).clamp(min=0.1)
    scales = strengths ** (1 - _SMOOTHING) / peaks**_SMOOTHING
    highest = peaks.topk(min(_MOST_OUTLIERS + 1, len(peaks)))
    scales[highest.indices[highest.values > _OUTLIER_RATIO * highest.values[-1]]] = 0
    return Int8Plan(scales.half().float(), per_token=layer.in_features > layer.out_features)

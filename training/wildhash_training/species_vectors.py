"""A learned embedding for each species, and the refiner that gives it to the species' names and to no other text.

An MLP that is trained to move some names moves other texts too, however it is anchored. Here each name gets a hidden
unit of its own, placed so that only that name and its near spellings switch it on.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildhash_training.heads import Head, covariance_root
from wildhash_training.material import Material
from wildhash_training.model import refined

_ON = 8.0  # a unit's input for its own name. It is as far below zero for the nearest other text, where GELU gives 0.
_SAME_TEXT = 0.9  # a likeness above this is the name again, not a rival


class SpeciesVectors(nn.Module):
    start: Tensor

    def __init__(self, refiner: Head, material: Material) -> None:
        """Each species starts at the mean of its names, as `refiner` leaves them."""
        super().__init__()
        self._material = material
        names = refined(refiner, material.names.latest)[material.name_rows]
        self.register_buffer("start", functional.normalize(names.mean(1), dim=-1))
        self.steps = nn.Parameter(torch.zeros_like(self.start))

    def forward(self, species: Tensor) -> Tensor:
        return functional.normalize(self.start[species] + self.steps[species], dim=-1)

    @torch.no_grad()
    def folded(self) -> Head:
        material = self._material
        rows = material.name_rows[material.learned]
        owners = dict(zip(rows.flatten().tolist(), material.learned.repeat_interleave(rows.shape[1]), strict=True))
        names = material.names.latest[list(owners)]
        weight, bias = _units(names, torch.cat([names, material.general_texts.latest[material.held_texts :]]))
        activity = functional.gelu(names @ weight.T + bias, approximate="tanh")
        # Near spellings switch on each other's units, and two species may share a name.
        ridge = 1e-2 * torch.eye(len(names), device=names.device)
        moves = self(torch.stack(list(owners.values()))) - names
        out = torch.linalg.solve(activity.T @ activity + ridge, activity.T @ moves)
        head = Head(names.shape[1], names.shape[1], len(names), direct=False).to(names.device).requires_grad_(False)
        head.load_state_dict(
            {"hidden.weight": weight, "hidden.bias": bias, "out.weight": out.T, "out.bias": torch.zeros_like(out[0])}
        )
        return head


def _units(names: Tensor, texts: Tensor) -> tuple[Tensor, Tensor]:
    """(weights, biases) of units that cut each name off from the other `texts`, halfway to the nearest."""
    centre = texts.mean(0)
    root = covariance_root(texts - centre)
    directions = torch.linalg.solve(root @ root, (names - centre).T).T
    directions /= (directions * (names - centre)).sum(1, keepdim=True)  # so each name's likeness to itself is 1
    likeness = directions @ (texts - centre).T
    threshold = (1 + (likeness * (likeness < _SAME_TEXT)).amax(1)) / 2
    gain = _ON / (1 - threshold)
    return directions * gain[:, None], -(directions @ centre + threshold) * gain

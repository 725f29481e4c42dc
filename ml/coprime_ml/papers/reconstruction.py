"""DeepGAN's reconstruction network, which learns to turn an encoding back into images."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from coprime_ml.papers import Pixels
from coprime_ml.papers.training import DenseBlock, Descent

View = NDArray[np.integer[Any]]
"""What an attacker sees, as small whole numbers, by image, row, column and plane."""

CELL, CODE, WIDTH, BATCH, RATE, CHECKS = 4, 4, 64, 16, 4e-3, 10
# Each entry of the table is seen seldom, so it must move further when it is.
TABLE_GAIN = 8


class Reconstructor(nn.Module):
    """Learns what each value of each plane means, and then what its neighbours add.

    It starts from the mean image, and so can only beat that by what the view gives away.
    """

    def __init__(self, planes: int, values: int, mean: Tensor) -> None:
        super().__init__()
        self.mean, self.offsets = mean, values * torch.arange(planes)
        ramp = torch.linspace(-1, 1, values).repeat(planes)[:, None]
        self.table = nn.Parameter(ramp * torch.randn(CODE) / TABLE_GAIN)
        self.mix = nn.Conv2d((planes * CODE + 1) * CELL**2, WIDTH, 1)
        self.block = DenseBlock(WIDTH, CELL**2, growth=24)
        self.direct = nn.Conv2d(planes * CODE, 1, 1)
        for parameter in *self.block.last.parameters(), *self.direct.parameters():
            nn.init.zeros_(parameter)
        self.trust = nn.Parameter(torch.zeros(()))

    def forward(self, view: Tensor) -> Tensor:
        codes = TABLE_GAIN * self.table.index_select(0, (view + self.offsets).flatten())
        codes = codes.view(*view.shape[:3], -1).permute(0, 3, 1, 2)
        mean = self.mean.expand(len(view), 1, -1, -1)
        cells = self.mix(nn.functional.pixel_unshuffle(torch.cat([codes, mean], 1), CELL))
        context = nn.functional.pixel_shuffle(self.block(cells), CELL)
        image: Tensor = mean * (1 - TABLE_GAIN * self.trust) + self.direct(codes) + context
        return image[:, 0]


def reconstruct(known: View, images: Pixels, unknown: View, steps: int) -> Pixels:
    """Learn from `known` and its images, and return the best guess at those behind `unknown`."""
    views, wanted = torch.from_numpy(known.astype(np.int32)), torch.tensor(images) / 127.5 - 1
    values, aside = int(max(known.max(), unknown.max())) + 1, max(len(images) // 10, 1)
    network = Reconstructor(known.shape[3], values, wanted.mean(0))

    @torch.no_grad()
    def guess(seen: Tensor) -> Tensor:
        return torch.cat([*map(network, torch.split(seen, BATCH))]).clamp(-1, 1)

    # The attacker keeps whichever state does best on a tenth of the pairs, the first one included.
    def checked() -> tuple[float, dict[str, Tensor]]:
        error = nn.functional.mse_loss(guess(views[:aside]), wanted[:aside])
        return float(error), deepcopy(network.state_dict())

    descent, states = Descent(network.parameters(), RATE, steps), [checked()]
    for step in range(steps):
        batch = torch.randint(aside, len(images), (BATCH,))
        # The root keeps the gradient alive as the error grows small.
        descent.step((nn.functional.mse_loss(network(views[batch]), wanted[batch]) + 1e-9).sqrt())
        if (steps - 1 - step) % max(steps // CHECKS, 10) == 0:
            states.append(checked())
    network.load_state_dict(min(states, key=lambda state: state[0])[1])
    return (127.5 * (guess(torch.from_numpy(unknown.astype(np.int32))) + 1)).round().byte().numpy()

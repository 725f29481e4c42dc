"""Bodies from timm: as they come, and EfficientNet with CBAM (Woo et al., 2018) in place of SE."""

from functools import partial
from typing import Any

import timm
import torch
from torch import Tensor, nn


def from_timm(name: str) -> nn.Module:
    return timm.create_model(name, num_classes=0)


def efficientnet_with_cbam(name: str) -> nn.Module:
    body: Any = timm.create_model(name, num_classes=0, se_layer=Cbam)
    body.global_pool = nn.Sequential(Cbam(body.num_features), body.global_pool)
    # With nothing to inherit, this one starts by halving every channel, which the head ignores.
    for parameter in body.global_pool[0].conv_expand.parameters():
        nn.init.zeros_(parameter)
    for module in body.modules():
        if isinstance(module, nn.Conv2d) and module.groups > 1:
            module.forward = partial(_in_float32, module.forward)  # type: ignore[method-assign]
    return body  # type: ignore[no-any-return]


class Cbam(nn.Module):
    """Attention over channels, then over positions.

    The channel half keeps squeeze-and-excitation's names, and so takes its pretrained weights.
    What CBAM adds starts with no effect, so that those weights are still good at the first step.
    """

    def __init__(
        self, channels: int, rd_ratio: float = 1 / 16, act_layer: Any = nn.SiLU, **_: Any
    ) -> None:
        super().__init__()
        hidden = round(channels * rd_ratio)
        self.conv_reduce = nn.Conv2d(channels, hidden, 1)
        self.activation = act_layer()
        self.conv_expand = nn.Conv2d(hidden, channels, 1)
        self.peak_gain = nn.Parameter(torch.zeros(channels, 1, 1))
        self.spatial = nn.Parameter(torch.zeros(1, 2, 7, 7))

    def forward(self, x: Tensor) -> Tensor:
        mean, peak = x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
        x = x * (self._excite(mean) + self.peak_gain * self._excite(peak)).sigmoid().to(x.dtype)
        maps = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * (2 * nn.functional.conv2d(maps, self.spatial, padding=3).sigmoid())

    def _excite(self, pooled: Tensor) -> Tensor:
        excited: Tensor = self.conv_expand(self.activation(self.conv_reduce(pooled)))
        return excited


def _in_float32(convolve: Any, x: Tensor) -> Any:
    """On a CPU, a depthwise convolution's gradient is several times slower in bfloat16."""
    if x.is_cuda or not x.requires_grad:
        return convolve(x)
    with torch.autocast("cpu", enabled=False):
        return convolve(x.float()).to(x.dtype)

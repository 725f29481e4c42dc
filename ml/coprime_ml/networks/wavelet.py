"""The fuzzy wavelet network of the DLIDIC-SCPS paper, as a head."""

import torch
from torch import Tensor, nn

RULES = 4


class FuzzyWavelet(nn.Module):
    """Each rule says: if the features are near my centre, the scores are my sum of wavelets."""

    def __init__(self, dimension: int, classes: int) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm1d(dimension)
        self.centres = nn.Parameter(torch.randn(RULES, dimension))
        self.log_widths = nn.Parameter(torch.zeros(RULES, dimension))
        self.translations = nn.Parameter(torch.randn(RULES, dimension))
        self.log_dilations = nn.Parameter(torch.ones(RULES, dimension))
        self.weights = nn.Parameter(torch.zeros(RULES, dimension, classes))
        self.bias = nn.Parameter(torch.zeros(RULES, 1, classes))
        self.scale = dimension**-0.5

    def forward(self, features: Tensor) -> Tensor:
        x = self.standardise(features)
        # A product of thousands of Gaussian memberships underflows, so it is a sum of their logs.
        # Widths grow with the dimension, or else one rule would always win outright.
        distances = (x - self.centres[:, None]) * (-self.log_widths[:, None]).exp()
        firing = (-distances.square().sum(2) * self.scale / 4).softmax(0)
        z = ((x - self.translations[:, None]) * (-self.log_dilations[:, None]).exp()).square()
        mexican_hats = (1 - z) * (-z / 2).exp()
        scores: Tensor = (firing[..., None] * (mexican_hats @ self.weights + self.bias)).sum(0)
        return scores

"""A trained network: its answers, its arrays, and its ONNX file."""

import io
import warnings

import numpy as np
import torch
from numpy.typing import NDArray

from coprime_ml.networks.architectures import Weights
from coprime_ml.networks.images import Pixels, require_prepared, shape
from coprime_ml.networks.model import Model, device, fill, to_arrays
from coprime_ml.networks.recipe import Recipe
from coprime_ml.networks.training import COUNTS, LOSS
from coprime_ml.rounds import Arrays


class Network:
    def __init__(self, recipe: Recipe, arrays: Arrays, weights: Weights | None = None) -> None:
        """From a study's state, or from what `arrays` gave. A state lacks a frozen body."""
        self.recipe, self._model = recipe, Model(recipe)
        arrays = {name: array for name, array in arrays.items() if name not in (COUNTS, LOSS)}
        if self._model.architecture.frozen and arrays.keys() == self._model.shared().keys():
            self._model.load_pretrained(weights)
            fill(self._model.shared(), arrays)
        else:
            fill(self._model.state_dict(), arrays)

    def probabilities(self, pixels: Pixels) -> NDArray[np.float64]:
        """A row for each prepared image, and a column for each of the recipe's classes."""
        require_prepared(self.recipe, pixels)
        if not len(pixels):
            return np.zeros((0, len(self.recipe.classes)))
        return self._model.in_batches(self._model, pixels).astype(np.float64)

    def arrays(self) -> Arrays:
        """The whole network, to be saved as safetensors. It holds no counts of the cohort."""
        return to_arrays(self._model.state_dict())

    def onnx(self) -> bytes:
        """A model from `images`, a batch of prepared bytes, to `probabilities`."""
        example = torch.zeros(2, *shape(self.recipe), dtype=torch.uint8, device=device())
        file = io.BytesIO()
        # The tracing exporter needs no other package, and warns of each constant that it meets.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                self._model,
                (example,),
                file,  # type: ignore[arg-type]
                input_names=["images"],
                output_names=["probabilities"],
                dynamic_axes={"images": {0: "batch"}, "probabilities": {0: "batch"}},
                opset_version=17,
                dynamo=False,
            )
        return file.getvalue()

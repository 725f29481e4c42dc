"""The usual PyTorch loop over a DataLoader."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
prepare = transforms.Compose(
    [
        transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
    ]
)


def load(paths):
    return torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])


# Small batches stay in the CPU's cache.
loader = torch.utils.data.DataLoader(json.loads(Path(sys.argv[1]).read_text()), 8, collate_fn=load)
start = time.perf_counter()
with torch.inference_mode():
    features = torch.cat([torch.nn.functional.normalize(model(batch)) for batch in loader])
print(json.dumps({"seconds": time.perf_counter() - start}))
np.save(sys.argv[2], features.numpy())

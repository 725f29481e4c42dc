"""Flower's FedAvg over three sites, with bfloat16 and channels-last, and each image decoded once.

The strategy is called in this process, so no simulator's overhead counts against it.
"""

import csv
import json
import os
import sys
import time
from pathlib import Path

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

import numpy as np
import timm
import torch
from flwr.server.strategy.aggregate import aggregate
from PIL import Image

folder, goal = Path(sys.argv[1]), float(sys.argv[2])
with (folder / "labels.csv").open() as file:
    rows = list(csv.DictReader(file))
classes = sorted({row["label"] for row in rows})
patients = sorted({row["patient"] for row in rows if row["split"] == "train"})
torch.manual_seed(0)
model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(classes))
model = model.to(memory_format=torch.channels_last)
mean, spread = (
    255 * torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std")
)


def load(chosen):
    images = (Image.open(folder / row["file"]).resize((224, 224), Image.BICUBIC) for row in chosen)
    pixels = torch.from_numpy(np.array([np.asarray(image.convert("RGB")) for image in images]))
    return pixels.permute(0, 3, 1, 2), torch.tensor([classes.index(row["label"]) for row in chosen])


def scores(pixels):
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        return model((pixels - mean) / spread).float()


def fill(weights):
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.as_tensor, weights), strict=True)))


def fit(weights, pixels, labels):
    fill(weights)
    model.train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    for batch in torch.randperm(len(labels)).split(32):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(scores(pixels[batch]), labels[batch]).backward()
        optimiser.step()
    return [tensor.numpy().copy() for tensor in model.state_dict().values()], len(labels)


test_pixels, test_labels = load([row for row in rows if row["split"] == "test"])
start = time.process_time()
sites = [load([row for row in rows if row["patient"] in patients[at::3]]) for at in range(3)]
weights = [tensor.numpy().copy() for tensor in model.state_dict().values()]
seconds = rounds = accuracy = 0
while accuracy < goal and rounds < 10:
    weights, rounds = aggregate([fit(weights, *site) for site in sites]), rounds + 1
    seconds += time.process_time() - start
    fill(weights)
    with torch.inference_mode():
        model.eval()
        answers = torch.cat([scores(batch).argmax(1) for batch in test_pixels.split(32)])
    accuracy, start = (answers == test_labels).float().mean().item(), time.process_time()
print(json.dumps({"seconds": seconds, "rounds": rounds, "accuracy": round(accuracy, 3)}))

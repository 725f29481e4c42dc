"""FedAvg of 45 MB among three sites that do not train, in NVIDIA FLARE's simulator."""

import json
import os
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe
from nvflare.recipe import SimEnv

SITE = """
import sys, time
import nvflare.client as flare

flare.init()
while flare.is_running():
    model = flare.receive()
    if flare.get_site_name() == "site-1":
        with open(sys.argv[1], "a") as file:
            print(time.time(), file=file)
    flare.send(flare.FLModel(params=model.params, meta={"NUM_STEPS_CURRENT_ROUND": 1}))
"""

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("site_script.py").write_text(SITE)
    np.save("model.npy", np.random.default_rng(0).standard_normal(11_190_000, np.float32))
    NumpyFedAvgRecipe(
        name="round",
        min_clients=3,
        num_rounds=int(sys.argv[1]),
        initial_ckpt=f"{folder}/model.npy",
        train_script="site_script.py",
        train_args=f"{folder}/starts",
    ).execute(SimEnv(num_clients=3, workspace_root=f"{folder}/workspace"))
    starts = map(float, Path("starts").read_text().split())
    print(json.dumps({"seconds": median(later - earlier for earlier, later in pairwise(starts))}))

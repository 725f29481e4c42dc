"""XᵀX in SPU's simulator: three parties, ABY3, a 64-bit ring, integers in and out."""

import json
import sys
import time

import numpy as np
from spu import libspu
from spu.utils import simulation

rows = np.load(sys.argv[1]).astype(np.int64)
simulator = simulation.Simulator.simple(3, libspu.ProtocolKind.ABY3, libspu.FieldType.FM64)
gram = simulation.sim_jax(simulator, lambda x: x.T @ x)
gram(rows[:16])
start = time.process_time()
result = gram(rows)
seconds = time.process_time() - start
assert int(result[0, 1]) == int(np.int32(rows[:, 0] @ rows[:, 1]))
print(json.dumps({"seconds": seconds}))

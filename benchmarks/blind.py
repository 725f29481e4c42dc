"""XᵀX on shares: sealing and all three custodians, in CPU seconds, beside SPU's ABY3."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import compare, peer_programs, run_peer
from coprime_ml.statistics import Layout, Statistics, custodian_term
from coprime_node.blocks.folder import FolderStore
from coprime_node.crypto import sharing
from coprime_node.crypto.cipher import new_key

ROWS, WIDTH = 102_400, 512


def run():
    programs = peer_programs("spu", "spu==0.9.5")
    rows = np.random.default_rng(0).integers(-360, 360, (ROWS, WIDTH), np.int16)
    layout = Layout(WIDTH - 2, 2, moments=True)
    floats = rows.astype(np.float64)
    expected = Statistics(layout, layout.entries(floats.T @ floats))
    with TemporaryDirectory() as folder:
        np.save(saved := Path(folder) / "rows.npy", rows)

        def ours():
            start = time.process_time()
            store, keys = FolderStore(Path(folder) / "blocks"), [new_key() for _ in range(3)]
            cids, terms = list(map(store.put, sharing.seal(rows, keys))), []
            for seat in range(3):
                held = [keys[share] for share in sharing.shares_of(seat)]
                shares = sharing.shares(seat, held, ROWS, WIDTH, map(store.get, cids))
                terms.append(custodian_term(layout, shares))
            assert Statistics.open(layout, terms) == expected
            return time.process_time() - start

        return compare(ours, lambda: run_peer(programs, "spu_gram.py", saved)["seconds"])

"""A trail of 100,000 events: verifying it from a bundle and over RPC, and a node catching up.

Mining so many would take an hour, so the events after the founding are made here, by the rules, and
served beside the real contracts. If any broke a rule, the verdict would fail.
"""

import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from eth_abi import encode

import coprime
from coprime import audit
from coprime.audit.bundle import gather
from coprime_ledger.events import LAYOUTS, Event, pack_text
from coprime_ledger.ledger import RECORDED
from coprime_ledger.terms import Terms, study_id
from coprime_node import checkpoints
from coprime_node.service.servers import listening, serving
from coprime_node.testnet.served import json_rpc

EVENTS = 100_000


def word():
    return os.urandom(32)


def activity(ledger, hospitals, reader):
    """A dataset, its seal, a study and a grant in each turn, and an erasure in every tenth."""
    for turn in count():
        owner, dataset, seal, grant = hospitals[turn % 3], word(), word(), word()
        yield "VersionRegistered", dataset, owner, 1, word(), word(), 2, hospitals, [word()] * 3
        yield from (("ReceiptGiven", dataset, holder, 1) for holder in hospitals)
        yield "SealRegistered", seal, owner, dataset, 1, word(), hospitals
        yield from (("CustodyOffered", seal, h, word(), os.urandom(64)) for h in hospitals)
        yield "KeysDelivered", seal, owner, [word()] * 3
        yield from (("CustodyAccepted", seal, custodian) for custodian in hospitals)
        terms = Terms(word(), False, 373143, 0, False, hospitals, [dataset], [1])
        study = study_id(ledger.consortium.chain_id, ledger.studies.address, reader, terms)
        yield "StudyProposed", study, reader, terms
        yield "StudyApproved", study, owner, 0, seal, word()
        for seat, member in enumerate([*hospitals, reader]):
            yield "StudyKeyOffered", study, member, seat, word(), os.urandom(64)
        yield from (("ReplyRecorded", study, h, seat, word()) for seat, h in enumerate(hospitals))
        yield "StudyCompleted", study, reader, word(), word()
        yield "AccessRequested", grant, reader, dataset, 0, word(), (0, bytes(3))
        yield "AccessGranted", grant, owner, 1, 1 << 33, word(), (0, bytes(3))
        yield "ReleaseAsked", grant, reader, 1, word(), os.urandom(64)
        yield "KeysReleased", grant, owner, 1, 1, word()
        yield "ReleaseConfirmed", grant, reader, 1
        if turn % 10 == 0:
            yield "ErasureNoticed", (erasure := word()), owner, [dataset], [1]
            yield from (("ErasureAcknowledged", erasure, m) for m in [*hospitals, reader])


def lengthen(testnet):
    chain, ledger = testnet._embedded.chain, testnet.ledger
    *hospitals, reader = [node.me for node in testnet._embedded.nodes.values()]
    last, logs = gather(ledger).events[-1], []
    for kind, subject, actor, *fields in islice(
        activity(ledger, hospitals, reader), EVENTS - last.number
    ):
        data = encode(LAYOUTS[kind], fields)
        event = Event(last.number + 1, kind, subject, actor, last.time + 1, data, b"", 0)
        last = replace(event, head=event.folded_into(last.head))
        body = encode(
            ["address", "uint64", "bytes", "bytes32"], [actor, last.time, data, last.head]
        )
        topics = RECORDED, last.number.to_bytes(32), pack_text(kind), subject
        place = {"address": ledger.trail.address, "blockNumber": hex(len(chain._logs) + len(logs))}
        logs.append(
            [place | {"topics": [f"0x{t.hex()}" for t in topics], "data": f"0x{body.hex()}"}]
        )
    chain._logs += logs
    call, tip = chain._methods["eth_call"], f"0x{ledger.trail._calldata('tip').hex()}"
    answer = f"0x{encode(['uint64', 'bytes32'], [last.number, last.head]).hex()}"
    chain._methods["eth_call"] = lambda asked, at: (
        answer if asked["data"] == tip else call(asked, at)
    )
    chain._methods["eth_blockNumber"] = lambda: hex(len(chain._logs) - 1)


def seconds(*arguments):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "coprime", *map(str, arguments)], capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return round(time.perf_counter() - start, 2)


def run():
    with TemporaryDirectory() as name, coprime.Testnet.create(Path(name, "net")) as testnet:
        lengthen(testnet)
        listener, bundle = listening("127.0.0.1", 0), Path(name, "bundle.json")
        with serving(json_rpc(testnet._embedded.chain), listener):
            testnet._embedded.publish(rpc := f"http://127.0.0.1:{listener.getsockname()[1]}")
            home = "--home", testnet.researcher.home
            result = {
                "events": EVENTS,
                "verify_rpc": seconds("audit", "verify", "--rpc", rpc),
                "catch_up": seconds("member", "list", *home),
                "next_command": seconds("member", "list", *home),
            }
        for node in testnet._embedded.nodes.values():
            if node.me in node.sync().voters:
                checkpoints.publish(node)
        assert audit.export(testnet.ledger, bundle) == (EVENTS, EVENTS)
        return result | {
            "verify_bundle": seconds(
                "audit", "verify", bundle, "--fingerprint", testnet.fingerprint
            ),
            "report": seconds("audit", "report", bundle, "--out", Path(name, "audit.html")),
            "bundle_megabytes": round(bundle.stat().st_size / 1e6),
        }

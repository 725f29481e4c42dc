"""Finding loss before it matters: a node reads what it holds, and samples what the others hold."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from coprime_ledger.errors import Reverted, Unavailable
from coprime_ledger.state import State
from coprime_ledger.subjects import Dataset
from coprime_ledger.terms import RECEIPT_GRACE_SECONDS, Address
from coprime_node.archive.manifest import read_shares
from coprime_node.blocks.store import BLOCKS_IN_FLIGHT, Cid
from coprime_node.crypto.tags import Tag
from coprime_node.node import Duty, Node
from coprime_node.parallel import Progress, in_threads

SHARES_CHALLENGED = 8
CHALLENGES_PER_SCRUB = 7
BLOCKS_PER_STEP = 256
# If the first in line for a seat is offline, the next takes it this much later.
TURN_SECONDS = 600
# A missing block costs Kubo a time-out, so a holder that has gone is not asked for every one.
WASTED_SECONDS = 120


def ranked(accounts: Sequence[Address], dataset: bytes) -> list[Address]:
    """In an order that everyone agrees on, and that differs for each dataset."""
    return sorted(accounts, key=lambda account: Tag.HOLDER_RANK.hash(dataset, account))


def spares(state: State, dataset: Dataset) -> list[Address]:
    return ranked([v for v in state.voters if v not in dataset.version.holders], dataset.id)


def survey(node: Node, dataset: Dataset, progress: Progress) -> list[list[bool]]:
    """Fetch and hash every share. For each holder, whether it produced each segment's."""
    found = []
    for shares in read_shares(node, dataset):
        produced, wasted = [False] * len(shares), 0.0
        fetched = in_threads(partial(_fetch, node), shares, BLOCKS_IN_FLIGHT)
        for number, (intact, seconds) in enumerate(fetched):
            produced[number], wasted = intact, wasted + (0 if intact else seconds)
            progress(1)
            if wasted > WASTED_SECONDS:
                break
        found.append(produced)
    return found


def report_loss(node: Node, dataset: Dataset, holder: Address) -> None:
    try:
        node.ledger.datasets.report_loss(dataset.id, dataset.number, holder)
    except Reverted as refusal:
        # Another holder has just said the same.
        if refusal.error != "ReceiptOwed":
            raise


def duties(node: Node) -> Iterator[Duty]:
    state, now, claimed = node.state, time.time(), node.claims.subjects()
    period = 3600 * node.home.settings.check_hours
    if claimed and now > node.marks.get("scrubbed", 0.0) + CHALLENGES_PER_SCRUB * period:
        yield Duty(b"", "check its own blocks", partial(_scrub, node))
    if node.me not in state.voters:
        return
    for dataset in map(state.dataset, state.latest):
        if state.is_retired(dataset.id, dataset.number):
            continue
        if node.me in dataset.version.holders:
            if 0 < claimed.get(dataset.key, 0) < now - period:
                yield Duty(dataset.id, "challenge the holders", partial(_challenge, node, dataset))
        elif state.margin(dataset) >= 0:
            for holder, since in _vacancies(state, dataset):
                if now >= since + TURN_SECONDS * spares(state, dataset).index(node.me):
                    take = node.ledger.datasets.replace_holder
                    terms = dataset.id, dataset.number, holder, node.me
                    yield Duty(dataset.id, "take a vacant seat", partial(take, *terms))
                    break


def _vacancies(state: State, dataset: Dataset) -> Iterator[tuple[Address, float]]:
    for holder in dataset.version.holders:
        if holder in state.suspended:
            # A chain's clock can run ahead of this machine's.
            yield holder, state.suspended[holder] - TURN_SECONDS / 2
        elif holder in dataset.owed:
            yield holder, dataset.owed[holder] + RECEIPT_GRACE_SECONDS + 1


def _scrub(node: Node) -> None:
    """A few blocks at a time, so that other steps do not wait for the whole store to be read."""
    blocks = node.claims.after(node.marks.get("scrubbing", b""), BLOCKS_PER_STEP)
    node.claims.drop_damaged(blocks)
    finished = len(blocks) < BLOCKS_PER_STEP
    node.marks["scrubbing"] = b"" if finished else blocks[-1]
    if finished:
        node.marks["scrubbed"] = time.time()


def _challenge(node: Node, dataset: Dataset) -> None:
    """Nobody else keeps a holder's shares, so getting one by its CID shows that the holder has."""
    for holder, shares in zip(dataset.version.holders, read_shares(node, dataset), strict=True):
        if holder not in dataset.owed and node.state.is_active(holder):
            sample = random.SystemRandom().sample(shares, min(len(shares), SHARES_CHALLENGED))
            if not all(_fetch(node, share)[0] for share in sample):
                # If this node's own store is what failed, that is no fault of the holder's.
                node.store.has(bytes(32))
                report_loss(node, dataset, holder)
    node.claims.mark_checked(dataset.key)


def _fetch(node: Node, share: Cid) -> tuple[bool, float]:
    start, intact = time.monotonic(), False
    with suppress(Unavailable):
        intact = bool(node.store.get(share))
    return intact, time.monotonic() - start

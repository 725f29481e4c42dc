"""A voter signs the trail's hash, so that a bundle of the trail can be verified with no chain."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from coprime_node.crypto.tags import Tag
from coprime_node.node import Duty, Node

QUIET_SECONDS, BUSY_SECONDS = 2, 600
"""It signs once the trail has been quiet for a moment, or at the latest after this long."""


def publish(node: Node) -> None:
    count, head = node.state.count, node.state.head
    signed = Tag.CHECKPOINT.context(node.ledger.consortium.fingerprint, count, head)
    node.ledger.members.publish_checkpoint(count, node.identity.signer.sign(signed))
    node.marks["signed"] = head


@dataclass
class Checkpoints:
    node: Node
    _head: bytes = b""
    _changed: float = 0
    _current: float = 0

    def duties(self) -> Iterator[Duty]:
        node, now = self.node, time.monotonic()
        if node.state.head != self._head:
            self._head, self._changed = node.state.head, now
        signed = node.marks.get("signed", b"") == self._head
        if signed or not self._current:
            self._current = now
        due = now > min(self._changed + QUIET_SECONDS, self._current + BUSY_SECONDS)
        if due and not signed and node.me in node.state.voters:
            yield Duty(b"", "sign a checkpoint", partial(self._publish, now))

    def _publish(self, now: float) -> None:
        publish(self.node)
        self._current = now

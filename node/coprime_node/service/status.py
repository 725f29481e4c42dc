"""`coprime node status`: what is wrong with a node, and how to fix it."""

import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from coprime_ledger.errors import CoprimeError, Refused, Unavailable
from coprime_ledger.terms import short
from coprime_node import backup
from coprime_node.archive import inbox
from coprime_node.daemon import FAULTS, problems
from coprime_node.node import Node
from coprime_node.records import Record

RUNNING = "daemon.json"
MIN_FREE_BYTES = 256 << 20
STALE_SECONDS = 300


class Running(Record):
    """What a running daemon leaves in its home for commands to find."""

    monitor: str
    scratch: Path


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str = ""


def findings(node: Node) -> list[Finding]:
    found = [_finding(node, check) for check in (_daemon, _home, _ledger)]
    if found[-1].ok:
        found.append(_finding(node, _membership))
    if found[-1].name == "membership" and found[-1].ok and node.home.consortium.deployment:
        found += [_finding(node, check) for check in (_ipfs, _flower)]
    return found + [
        Finding("step", False, text, "The daemon keeps trying.") for text in problems(node)
    ]


def decisions(node: Node) -> Iterator[str]:
    """What is waiting for a person at this member."""
    for name, count in inbox.waiting(node).items():
        yield f"{count:,} images await labels: coprime dataset label {shlex.quote(name)} FILE"
    for study in node.state.studies.values():
        if study.status == "open" and node.me in study.unapproved:
            yield f"A study awaits your decision: coprime study show {short(study.id)}"
    for grant in node.state.grants.values():
        if grant.stage == "requested" and grant.owner == node.me:
            yield f"A request for files awaits your decision: coprime access show {short(grant.id)}"
    if node.database.execute("SELECT 1 FROM patients").fetchone() and not backup.destination(node):
        yield "The archive's keys have no backup: coprime node backup FILE --recovery-key FILE"
    if lost := node.marks.get("lost files", 0):
        yield f"The restored backup had no keys for {lost:,} newer files: add their folders again."
    for number, motion in node.state.motions.items():
        if motion.is_open(time.time()) and node.me in set(node.state.voters) - motion.votes:
            action = motion.action.name.lower()
            yield f"A motion to {action} {motion.card.name} is open: coprime member vote {number}"


def _finding(node: Node, check: Callable[[Node], str]) -> Finding:
    name = check.__name__.lstrip("_")
    try:
        return Finding(name, True, check(node))
    except CoprimeError as error:
        return Finding(name, False, error.message, error.hint)
    except FAULTS as error:
        return Finding(name, False, f"The home cannot be used: {error}.", "Check its disk.")


def _daemon(node: Node) -> str:
    home = node.home
    if not home.has_daemon:
        testnet = home.consortium.testnet
        command = f"testnet up {testnet}" if testnet else f"node run --home {home.path}"
        raise Unavailable("It is not running.", hint=f"Start it: coprime {command}")
    if not (home.path / RUNNING).exists():
        return "It is running."
    return (
        f"It is running, with /healthz and /metrics at {Running.load(home.path / RUNNING).monitor}"
    )


def _home(node: Node) -> str:
    path = node.home.path
    if path.stat().st_mode & 0o077:
        raise Refused("Other users can read it.", hint=f"Run: chmod 700 {path}")
    if (free := shutil.disk_usage(path).free) < MIN_FREE_BYTES:
        raise Unavailable(f"Its disk has only {free >> 20} MiB free.", hint="Make room on it.")
    return f"{free / (1 << 30):.1f} GiB is free."


def _ledger(node: Node) -> str:
    events = node.sync().count
    if node.ledger.consortium.confirmations and (age := node.ledger.age()) > STALE_SECONDS:
        raise Unavailable(
            f"The chain's last block is {age / 60:.0f} minutes old, so nothing is being confirmed.",
            hint="Check the chain's validators, and this machine's clock.",
        )
    return f"Read up to event {events}."


def _membership(node: Node) -> str:
    if node.me in node.state.suspended:
        raise Refused(f"{node.name} is suspended.", hint="The voters can admit its card again.")
    node.require_active()
    role = node.state.members[node.me].role.name.lower()
    rotating = node.identity.generation < node.home.generations - 1
    return f"{node.name} is an active {role}." + " Its new keys await a vote." * rotating


def _ipfs(node: Node) -> str:
    from coprime_node.blocks.kubo import KuboStore
    from coprime_node.contacts import contacts

    assert isinstance(node.store, KuboStore)
    connected, known = node.store.connected(), contacts(node.state)
    others = [member for member in node.state.voters if member != node.me]
    if absent := [m for m in others if m not in known or known[m].peer not in connected]:
        raise Unavailable(
            f"Kubo has no connection to {node.state.names(absent)}.",
            hint="Check that their daemons are running, and that their `address` can be reached.",
        )
    return f"Kubo is connected to {len(connected)} other members."


def _flower(node: Node) -> str:
    from coprime_node.flower.calls import HubClient

    deployment = node.home.consortium.deployment
    assert deployment
    online = HubClient(node, deployment).online()
    if node.me in node.state.voters and node.me not in online:
        raise Unavailable(
            "This member's SuperNode is not connected to the hub.",
            hint="After a crash it takes up to a minute to return. Otherwise see the relay's log.",
        )
    return f"The hub has {len(online)} of {len(node.state.voters)} custodians online."

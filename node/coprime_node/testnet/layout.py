"""What the two kinds of testnet share: the folder, the members' names, and the first votes."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.terms import CUSTODIANS, Card, Role
from coprime_node.disk import require_unused
from coprime_node.home import CONSORTIUM
from coprime_node.node import Node
from coprime_node.settings import Settings

MAX_MEMBERS = 100
UNFINISHED = ".founding"


def roster(hospitals: int, trustees: int) -> dict[str, Role]:
    if hospitals < 1 or trustees < 0 or not CUSTODIANS <= hospitals + trustees <= MAX_MEMBERS:
        raise BadInput(
            f"A testnet needs a hospital, and from {CUSTODIANS} to {MAX_MEMBERS} hospitals and "
            "trustees in all.",
            hint="Two hospitals need a trustee beside them.",
        )
    members = {f"hospital-{number + 1}": Role.HOSPITAL for number in range(hospitals)}
    members |= {f"trustee-{number + 1}": Role.TRUSTEE for number in range(trustees)}
    return members | {"researcher": Role.RESEARCHER}


def settings_for(name: str, role: Role) -> Settings:
    return Settings(name=name, role=role, key_file=f"../keys/{name}.json", monitor_port=0)


def homes(folder: Path) -> list[Path]:
    # By length first, so that hospital-10 follows hospital-9.
    found = [path.parent for path in folder.glob(f"*/{CONSORTIUM}")]
    return sorted(found, key=lambda home: (home.name.rstrip("0123456789"), len(home.name), home))


def is_founded(folder: Path) -> bool:
    return bool(homes(folder)) and not (folder / UNFINISHED).exists()


@contextmanager
def prepare(folder: Path) -> Iterator[None]:
    """Found a testnet in an empty folder. A founding that was cut short starts afresh."""
    if (folder / UNFINISHED).exists():
        with exclusively(folder):
            shutil.rmtree(folder)
    require_unused(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / UNFINISHED).touch()
    yield
    (folder / UNFINISHED).unlink()


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    try:
        held = FileLock(folder / "testnet.lock", mode=0o600).acquire(blocking=False)
    except Timeout:
        raise Refused(f"The testnet in {folder} is already open.") from None
    with held:
        yield


def admit(members: Sequence[Node], card: Card) -> None:
    proposer, *others = [node for node in members if node.me in node.sync().voters]
    proposer.ledger.members.propose_admission(card)
    motion = max(proposer.sync().motions)
    for voter in others:
        if not voter.sync().is_active(card.account):
            voter.ledger.members.vote(motion)

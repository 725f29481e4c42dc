"""A whole consortium in one process and one folder: eth-tester, folder stores and a Flower Grid."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from coprime_ledger.embedded import EmbeddedChain
from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.ledger import Ledger, found
from coprime_ledger.terms import Role
from coprime_node.blocks import FolderStore
from coprime_node.daemon import reconcile
from coprime_node.home import BLOCKS, SETTINGS, Home, Settings
from coprime_node.node import Node
from coprime_node.studies.flower import client_app
from coprime_node.studies.grid import InProcessGrid
from coprime_node.studies.reply import answer

JOURNAL = "chain.jsonl"
# Flower keeps the lowest ids for the server.
FIRST_NODE_ID = 100


class Testnet:
    __test__ = False

    def __init__(self, folder: Path) -> None:
        """Open the testnet in a folder, as it was left."""
        if not (folder / JOURNAL).is_file():
            raise BadInput(f"There is no testnet in {folder}.")
        self.folder = folder
        self._lock = FileLock(folder / "chain.lock", timeout=0)
        try:
            self._lock.acquire()
        except Timeout:
            raise Refused(f"The testnet in {folder} is already open.") from None
        self.chain = EmbeddedChain(folder / JOURNAL)
        self.grid = InProcessGrid(
            lambda: {
                node_id: client_app(partial(answer, node))
                for node_id, node in enumerate(self._online(), FIRST_NODE_ID)
            }
        )
        self.nodes: dict[str, Node] = {}
        self._offline: set[str] = set()
        # By length first, so that hospital-10 follows hospital-9.
        for settings in sorted(folder.glob(f"*/{SETTINGS}"), key=lambda p: (len(str(p)), p)):
            self._start(Home(settings.parent))

    @classmethod
    def create(cls, folder: Path, members: Mapping[str, Role]) -> Self:
        """Deploy the contracts for the first member, and admit the others by vote."""
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(f"{folder} is in use.", hint="Name a new or an empty folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / JOURNAL).touch()
        testnet = cls(folder)
        (name, role), *others = members.items()
        home = Home.create(folder / name, Settings(name=name, role=role))
        home.join(found(testnet.chain.web3(), home.account, home.card))
        testnet._start(home)
        for name, role in others:
            testnet.admit(name, role)
        return testnet

    @property
    def ledger(self) -> Ledger:
        """A connection with no key."""
        return Ledger(self.chain.web3(), next(iter(self.nodes.values())).ledger.consortium)

    def admit(self, name: str, role: Role) -> Node:
        """Make a home for a new member, and have the voters vote until it is in."""
        proposer, *voters = [n for n in self._online() if n.me in n.sync().voters]
        settings = Settings(name=name, role=role, consortium=proposer.ledger.consortium)
        node = self._start(Home.create(self.folder / name, settings))
        proposer.ledger.members.propose_admission(node.home.card)
        motion = max(node.sync().motions)
        for voter in voters:
            if not node.sync().is_active(node.me):
                voter.ledger.members.vote(motion)
        return node

    def step(self) -> bool:
        """Give every running daemon one pass, and say whether any had something to do."""
        return sum(map(reconcile, self._online())) > 0

    @contextmanager
    def offline(self, name: str) -> Iterator[None]:
        """Stop a member's daemon, and cut off its block store and its Flower node."""
        self._offline.add(name)
        try:
            yield
        finally:
            self._offline.discard(name)

    @contextmanager
    def without_blocks(self, name: str) -> Iterator[None]:
        """Take a member's block store away, from itself too, and put it back afterwards."""
        blocks = self.folder / name / BLOCKS
        away = blocks.rename(blocks.with_suffix(".away"))
        try:
            yield
        finally:
            for block in blocks.glob("*"):
                block.replace(away / block.name)
            away.replace(blocks)

    def close(self) -> None:
        for node in self.nodes.values():
            node.home.close()
        self._lock.release()

    def _start(self, home: Home) -> Node:
        store = FolderStore(
            home.path / BLOCKS, lambda: [n.home.path / BLOCKS for n in self._online()]
        )
        node = self.nodes[home.settings.name] = Node(
            home, self.chain.web3(), store, self.grid.carry
        )
        return node

    def _online(self) -> list[Node]:
        return [node for name, node in self.nodes.items() if name not in self._offline]

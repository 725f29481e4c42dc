"""A whole consortium in one process and one folder: eth-tester, folder stores and a Flower Grid."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from flwr.clientapp import ClientApp

from coprime_ledger.embedded import EmbeddedChain
from coprime_ledger.errors import BadInput
from coprime_ledger.ledger import Ledger, found
from coprime_ledger.terms import Address, Role
from coprime_node import checkpoints
from coprime_node.blocks.folder import FolderStore
from coprime_node.daemon import FAULTS, Daemon
from coprime_node.disk import remove_partial
from coprime_node.flower.apps import client_app
from coprime_node.flower.carrier import Answers
from coprime_node.flower.grid import InProcessGrid
from coprime_node.home import BLOCKS, CONSORTIUM, Home
from coprime_node.node import Node
from coprime_node.service.logs import OnChange
from coprime_node.settings import LOOPBACK, ConsortiumFile
from coprime_node.studies.reply import answer
from coprime_node.testnet.layout import admit, exclusively, homes, prepare, settings_for

log = logging.getLogger(__name__)

JOURNAL = "chain.jsonl"
# Flower keeps the lowest ids for the server.
FIRST_NODE_ID = 100


class Testnet:
    __test__ = False

    def __init__(self, folder: Path, longest_pause: float = 0) -> None:
        """Open the testnet in a folder, as it was left."""
        if not (folder / JOURNAL).is_file():
            raise BadInput(f"There is no embedded testnet in {folder}.")
        self.folder, self._longest_pause = folder.resolve(), longest_pause
        self.daemons: dict[str, Daemon] = {}
        self._troubles: dict[str, OnChange] = defaultdict(lambda: OnChange(log))
        self._offline: set[str] = set()
        self._paused: set[str] = set()
        self._homes: dict[str, ExitStack] = {}
        with ExitStack() as stack:
            self._held = stack
            stack.enter_context(exclusively(folder))
            self.chain, self.grid = EmbeddedChain(folder / JOURNAL), InProcessGrid(self._apps)
            self.adopt()
            self._held = stack.pop_all()

    @classmethod
    def create(cls, folder: Path, members: Mapping[str, Role], longest_pause: float = 0) -> Self:
        """Deploy the contracts for the first member, and admit the others by vote."""
        with prepare(folder):
            (folder / JOURNAL).touch()
            testnet = cls(folder, longest_pause)
            (name, role), *others = members.items()
            home = Home.create(folder / name, settings_for(name, role))
            ledger = found(testnet.chain.web3(), home.identity(0).sender, home.card)
            unserved = f"http://{LOOPBACK}:0"
            home.join(ConsortiumFile(ledger=ledger, rpc=unserved, testnet=str(testnet.folder)))
            testnet._start(home)
            for name, role in others:
                testnet.admit(name, role)
        return testnet

    @property
    def nodes(self) -> dict[str, Node]:
        return {name: daemon.node for name, daemon in self.daemons.items()}

    @property
    def consortium(self) -> ConsortiumFile:
        return next(iter(self.nodes.values())).home.consortium

    @property
    def ledger(self) -> Ledger:
        """A connection with no key."""
        return Ledger(self.chain.web3(), self.consortium.ledger)

    def adopt(self) -> None:
        """Run the daemons of any homes in the folder that have none yet, and of no others."""
        for name, node in self.nodes.items():
            if node.home.is_gone:
                del self.daemons[name]
                self._homes.pop(name).close()
        running = {node.home.path for node in self.nodes.values()}
        for path in homes(self.folder):
            if path.resolve() not in running:
                self._start(Home(path))

    def admit(self, name: str, role: Role) -> Node:
        """Make a home for a new member, and have the voters vote until it is in."""
        home = Home.create(self.folder / name, settings_for(name, role))
        home.join(self.consortium)
        admit(self._online(), home.card)
        return self._start(home)

    def publish(self, rpc: str) -> None:
        """Tell every home where other processes reach this testnet."""
        consortium = self.consortium.model_copy(update={"rpc": rpc, "testnet": str(self.folder)})
        consortium.save(self.folder / CONSORTIUM)
        for node in self.nodes.values():
            node.home.join(consortium)

    def step(self) -> bool:
        """Give every running daemon one pass, and say whether any had something to do."""
        taken = 0
        for node in (node for node in self._online() if node.name not in self._paused):
            try:
                taken += self.daemons[node.name].reconcile()
                self._troubles[node.name].report("")
            except FAULTS as error:
                self._troubles[node.name].report(f"{node.name}'s daemon is held up: {error}")
        return taken > 0

    def settle(self) -> None:
        while self.step():
            pass
        for node in self._online():
            if node.me in node.sync().voters:
                checkpoints.publish(node)

    def offline(self, name: str) -> AbstractContextManager[None]:
        return _among(self._offline, name)

    def paused(self, name: str) -> AbstractContextManager[None]:
        return _among(self._paused, name)

    @contextmanager
    def without_blocks(self, name: str) -> Iterator[None]:
        """Take a member's block store away, from itself too, and put it back afterwards."""
        blocks = self.nodes[name].home.path / BLOCKS
        away = blocks.rename(blocks.with_suffix(".away"))
        try:
            yield
        finally:
            for block in blocks.glob("*"):
                block.replace(away / block.name)
            away.replace(blocks)

    def close(self) -> None:
        self._held.close()

    def _start(self, home: Home) -> Node:
        held = self._homes[home.settings.name] = self._held.enter_context(ExitStack())
        held.callback(home.close)
        held.enter_context(home.as_daemon())
        (home.path / BLOCKS).mkdir(mode=0o700, exist_ok=True)
        remove_partial(home.path / BLOCKS)
        store = FolderStore(
            home.path / BLOCKS, lambda: [n.home.path / BLOCKS for n in self._online()]
        )
        node = Node(home, self.chain.web3(), store)
        node.carrier = self._carry
        self.daemons[node.name] = Daemon(node, self._longest_pause)
        return node

    def _online(self) -> list[Node]:
        nodes = (node for name, node in self.nodes.items() if name not in self._offline)
        return [node for node in nodes if not node.home.is_gone]

    def _apps(self) -> dict[int, ClientApp]:
        numbered = enumerate(self._online(), FIRST_NODE_ID)
        return {number: client_app(partial(answer, node)) for number, node in numbered}

    def _carry(self, request: bytes, members: Sequence[Address]) -> Answers:
        numbered = enumerate(self._online(), FIRST_NODE_ID)
        return self.grid.carry(request, [number for number, node in numbered if node.me in members])


@contextmanager
def _among(names: set[str], name: str) -> Iterator[None]:
    names.add(name)
    try:
        yield
    finally:
        names.discard(name)

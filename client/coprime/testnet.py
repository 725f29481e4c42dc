"""A consortium in one process, for the demo, for tests and for trying things out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from coprime.member import Member
from coprime_ledger.errors import BadInput
from coprime_ledger.ledger import Ledger
from coprime_node.disk import Location
from coprime_node.restoring import Restored, restore
from coprime_node.testnet import embedded, layout


class Testnet:
    """Each member has a home under one folder. Their daemons run whenever a call has to wait."""

    __test__ = False

    def __init__(self, testnet: embedded.Testnet) -> None:
        self._embedded = testnet

    @classmethod
    def create(cls, folder: Location, hospitals: int = 3, trustees: int = 0) -> Self:
        """Found a consortium of `hospital-1`, ..., `trustee-1`, ... and `researcher`."""
        return cls(embedded.Testnet.create(Path(folder), layout.roster(hospitals, trustees)))

    @staticmethod
    def up(
        folder: Location,
        hospitals: int = 3,
        trustees: int = 0,
        *,
        real: bool = False,
        ready: Callable[[dict[str, Path]], object] = print,
    ) -> None:
        """Serve a testnet to other processes until SIGTERM or Ctrl-C. Call it from the main thread.

        `ready` gets the members' homes. A testnet that exists comes back as it was made.
        """
        from coprime_node.testnet import real as real_programs
        from coprime_node.testnet import served

        path = Path(folder)
        if layout.is_founded(path):
            was_real = not (path / embedded.JOURNAL).exists()
            if real and not was_real:
                raise BadInput(f"{path} holds an embedded testnet.", hint="Name a new folder.")
            real = was_real
        (real_programs if real else served).serve(
            path,
            layout.roster(hospitals, trustees),
            lambda: ready({home.name: home for home in layout.homes(path)}),
        )

    @classmethod
    def open(cls, folder: Location) -> Self:
        """Start a testnet again from its folder."""
        return cls(embedded.Testnet(Path(folder)))

    def member(self, name: str) -> Member:
        if name not in (nodes := self._embedded.nodes):
            raise BadInput(
                f"No member is called {name!r}.", hint=f"Choose from {', '.join(nodes)}."
            )
        return Member(nodes[name], lambda *_: self._embedded.step())

    @property
    def hospitals(self) -> list[Member]:
        return [m for m in map(self.member, self._embedded.nodes) if m.role == "hospital"]

    @property
    def researcher(self) -> Member:
        return self.member("researcher")

    @property
    def ledger(self) -> Ledger:
        """The ledger as an auditor has it, with no key."""
        return self._embedded.ledger

    @property
    def fingerprint(self) -> str:
        return self.ledger.consortium.fingerprint.hex()

    @property
    def transactions(self) -> int:
        return self._embedded.chain.transactions

    def offline(self, member: Member) -> AbstractContextManager[None]:
        """Stop a member's daemon, and cut off its block store and its Flower node."""
        return self._embedded.offline(member.name)

    def paused(self, member: Member) -> AbstractContextManager[None]:
        """Stop a member's daemon, and leave its block store within reach."""
        return self._embedded.paused(member.name)

    def without_blocks(self, member: Member) -> AbstractContextManager[None]:
        """Take a member's block store away, from itself too, and put it back afterwards."""
        return self._embedded.without_blocks(member.name)

    def settle(self) -> None:
        """Run the daemons until they are idle, and have the voters sign the trail."""
        self._embedded.settle()

    def restore(self, name: str, backup: Location, recovery_key: Location) -> Restored:
        """Restore a member whose home has been deleted."""
        home, chain = self._embedded.folder / name, self._embedded.chain
        restored = restore(home, Path(backup), Path(recovery_key), lambda _: chain.web3(), {})
        self._embedded.adopt()
        return restored

    def close(self) -> None:
        self._embedded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

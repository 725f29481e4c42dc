"""A consortium in one process, for the demo, for tests and for trying things out."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from coprime.member import Member
from coprime_ledger.errors import BadInput
from coprime_ledger.ledger import Ledger
from coprime_ledger.terms import Role
from coprime_node import testnet


class Testnet:
    """Each member has a home under one folder. Their daemons run whenever a call has to wait."""

    __test__ = False

    def __init__(self, embedded: testnet.Testnet) -> None:
        self._embedded = embedded

    @classmethod
    def create(cls, folder: str | os.PathLike[str], hospitals: int = 3, trustees: int = 0) -> Self:
        """Found a consortium of `hospital-1`, ..., `trustee-1`, ... and `researcher`."""
        if hospitals < 1 or trustees < 0 or hospitals + trustees < 3:
            raise BadInput("A consortium needs a hospital, and three hospitals or trustees in all.")
        members = {f"hospital-{number + 1}": Role.HOSPITAL for number in range(hospitals)}
        members |= {f"trustee-{number + 1}": Role.TRUSTEE for number in range(trustees)}
        return cls(testnet.Testnet.create(Path(folder), members | {"researcher": Role.RESEARCHER}))

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Start a testnet again from its folder."""
        return cls(testnet.Testnet(Path(folder)))

    def member(self, name: str) -> Member:
        if name not in (nodes := self._embedded.nodes):
            raise BadInput(
                f"No member is called {name!r}.", hint=f"Choose from {', '.join(nodes)}."
            )
        return Member(nodes[name], self._embedded.step)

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

    def without_blocks(self, member: Member) -> AbstractContextManager[None]:
        """Take a member's block store away, from itself too, and put it back afterwards."""
        return self._embedded.without_blocks(member.name)

    def close(self) -> None:
        self._embedded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

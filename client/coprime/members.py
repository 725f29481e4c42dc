"""`member.members`: cards, motions and votes."""

import time
from dataclasses import dataclass
from pathlib import Path

from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.events import address
from coprime_ledger.terms import Action, Card, spelled
from coprime_node.disk import Location
from coprime_node.node import Node
from coprime_node.records import Bytes32, Record


class CardFile(Record):
    """A member's public keys, to hand to a voter."""

    consortium: Bytes32
    card: Card

    @property
    def fingerprint(self) -> str:
        return self.card.fingerprint


@dataclass(frozen=True)
class Listed:
    name: str
    role: str
    active: bool
    fingerprint: str


@dataclass(frozen=True)
class Motion:
    number: int
    action: str
    """admit, suspend or rotate."""
    member: str
    role: str
    fingerprint: str
    """Of the card. Compare it with the member's own, by another channel, before you vote."""
    votes: tuple[str, ...]
    needed: int
    carried: bool


class Members:
    def __init__(self, node: Node) -> None:
        self._node = node

    def card(self, *, new_keys: bool = False) -> CardFile:
        """This member's card. New keys take effect when a vote puts them on the ledger."""
        home = self._node.home
        if new_keys:
            home.identity(home.generations)
        return CardFile(consortium=self._node.ledger.consortium.fingerprint, card=home.card)

    def list(self) -> tuple[Listed, ...]:
        state = self._node.sync()
        return tuple(
            Listed(card.name, spelled(card.role), state.is_active(card.account), card.fingerprint)
            for card in state.members.values()
        )

    def motions(self) -> tuple[Motion, ...]:
        """The motions that are open."""
        return tuple(map(self._describe, self._open()))

    def propose(self, card: CardFile | Location) -> Motion:
        """Propose, and vote for, a card: a new member, a return, or an active member's new keys."""
        node = self._node
        given = card if isinstance(card, CardFile) else CardFile.load(Path(card))
        if given.consortium != node.ledger.consortium.fingerprint:
            raise BadInput("The card was made for another consortium.")
        proposed = _checked(given.card)
        if not node.sync().is_active(proposed.account):
            return self._move(Action.ADMIT, proposed)
        current = node.state.members[proposed.account]
        if current == proposed:
            raise Refused(f"{current.name} is already an active member, with these keys.")
        if (current.name, current.role) != (proposed.name, proposed.role):
            raise BadInput(f"The card has {current.name}'s account, with another name or role.")
        return self._move(Action.ROTATE, proposed)

    def propose_suspension(self, name: str) -> Motion:
        state = self._node.sync()
        return self._move(Action.SUSPEND, state.members[state.account(name)])

    def vote(self, motion: int | str) -> Motion:
        """Vote for a motion, given by its number or by the name of its member."""
        found = self._open()
        numbered = [number for number in found if str(number) == str(motion)]
        match numbered or [number for number in found if found[number].card.name == motion]:
            case [number]:
                self._node.ledger.members.vote(number)
                return self._describe(number)
            case []:
                raise BadInput(f"No motion {motion} is open.", hint="See `coprime member list`.")
            case several:
                numbers = ", ".join(map(str, several))
                raise BadInput(
                    f"Several motions are about {motion}.", hint=f"Choose from {numbers}."
                )

    def _open(self) -> dict[int, ledger.Motion]:
        motions = self._node.sync().motions.items()
        return {number: motion for number, motion in motions if motion.is_open(time.time())}

    def _move(self, action: Action, card: Card) -> Motion:
        """Two voters who propose the same thing must not split the vote."""
        for number, motion in self._open().items():
            if (motion.action, motion.card) == (action, card):
                return self.vote(number)
        members = self._node.ledger.members
        if action is Action.SUSPEND:
            members.propose_suspension(card.account)
        else:
            (members.propose_admission if action is Action.ADMIT else members.propose_rotation)(
                card
            )
        motions = self._node.sync().motions
        return self._describe(max(number for number in motions if motions[number].card == card))

    def _describe(self, number: int) -> Motion:
        state = self._node.sync()
        motion, card = state.motions[number], state.motions[number].card
        counted = state.members if motion.carried else state.voters
        votes = tuple(state.members[voter].name for voter in counted if voter in motion.votes)
        needed = len(votes) if motion.carried else len(state.voters) // 2 + 1
        action, role = spelled(motion.action), spelled(card.role)
        return Motion(
            number, action, card.name, role, card.fingerprint, votes, needed, motion.carried
        )


def _checked(card: Card) -> Card:
    try:
        account, sender = address(card.account), address(card.sender)
    except ValueError:
        raise BadInput("The card's account or sender is not an address.") from None
    if len(card.key) != 32:
        raise BadInput("The card's key is not 32 bytes long.")
    return Card(account, card.role, card.name, sender, card.key)

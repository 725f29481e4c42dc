"""`member.standing`: approve private studies in advance, so that they run while you are offline."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coprime._arguments import checked, chosen, custodians_named, signoff
from coprime._catalogue import DEFAULT_FEATURES, Catalogue, Reference
from coprime._ids import one_of
from coprime._waiting import Advance, custody_lacks, wait
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput
from coprime_ledger.state import State
from coprime_ledger.terms import DAY, Allowance, Purpose, moment, spelled
from coprime_ml.privacy import DEFAULT_EPSILON, epsilon_of, rho_of
from coprime_ml.spec import DEFAULT_SLICES
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent
from coprime_node.studies import standing
from coprime_node.studies.sealing import read_rows

DEFAULT_DAYS, MAX_DAYS = 90, 3660
MAX_STUDIES = MAX_LISTED = 64


@dataclass(frozen=True)
class Standing:
    id: str
    status: str
    """in force, spent, expired, or what ended it."""
    owner: str
    datasets: tuple[str, ...]
    features: str
    classes: tuple[str, ...]
    custodians: tuple[str, ...]
    recipients: tuple[str, ...]
    purposes: tuple[str, ...]
    reserved_epsilon: float
    epsilon_left: float
    """The ε of the largest one study that it could still approve."""
    expires: str
    studies: tuple[str, ...]


class StandingApprovals:
    def __init__(self, node: Node, advance: Advance) -> None:
        self._node, self._advance, self._catalogue = node, advance, Catalogue(node)

    def add(
        self,
        datasets: Sequence[Reference],
        *,
        recipients: Sequence[str],
        purposes: Sequence[str] = ("research",),
        studies: int = 1,
        epsilon: float = DEFAULT_EPSILON,
        days: float = DEFAULT_DAYS,
        features: str = DEFAULT_FEATURES,
        classes: Sequence[str] | None = None,
        class_map: Mapping[str, str] | None = None,
        slices: int = DEFAULT_SLICES,
        custodians: Sequence[str] | None = None,
        steward: str | None = None,
        ethics: str = "",
        progress: Progress = silent,
    ) -> Standing:
        """Reserve the budget for this many studies at this ε. It is charged now, and for good."""
        node = self._node
        if not (0 < days <= MAX_DAYS and 0 < studies <= MAX_STUDIES):
            raise BadInput(f"Give 1 to {MAX_STUDIES} studies, and up to {MAX_DAYS} days.")
        lists = datasets, recipients, purposes
        if any(isinstance(given, str) or not 0 < len(given) <= MAX_LISTED for given in lists):
            raise BadInput(f"Give lists of 1 to {MAX_LISTED} datasets, recipients and purposes.")
        own = [self._catalogue.own(dataset) for dataset in datasets]
        record = signoff(steward, ethics)
        with checked():
            reserve = studies * rho_of(epsilon)
        allowance = Allowance(
            seals=(),
            recipients=tuple(map(node.state.account, recipients)),
            purposes=sum({1 << chosen(Purpose, purpose) for purpose in purposes}),
            reserve=reserve,
            expiry=int(time.time() + days * DAY),
            commitment=b"",
        )
        selection = self._catalogue.selection(own, features, classes, class_map, slices)
        keepers = custodians_named(node.state, custodians)
        id_ = standing.give(node, own, selection, keepers, allowance, record, progress)

        def pending(state: State) -> str:
            if id_ not in state.standings:
                return "The standing approval is charged, and not on the ledger yet."
            return max(custody_lacks(state, seal) for seal in state.standings[id_].allowance.seals)

        wait(node, self._advance, pending, id_)
        return self._describe(node.state.standings[id_])

    def list(self) -> tuple[Standing, ...]:
        """Those that this member gave, and those that name it as a recipient."""
        node = self._node
        return tuple(
            self._describe(found)
            for found in list(node.sync().standings.values())
            if node.me in (found.owner, *found.allowance.recipients)
        )

    def revoke(self, approval: Standing | str) -> Standing:
        """End it, and cancel the studies that rest on it and are still open."""
        typed = approval.id if isinstance(approval, Standing) else approval
        id_ = one_of(self._node.sync().standings, typed, "standing approval")
        self._node.ledger.studies.revoke_standing(id_)
        return self._describe(self._node.sync().standings[id_])

    def _describe(self, found: ledger.Standing) -> Standing:
        state, allowance = self._node.state, found.allowance
        seals = [state.seals[seal] for seal in allowance.seals]
        # The custodians delete a seal that has ended, and with it the spec.
        spec = None if seals[0].ended else read_rows(self._node, seals[0]).spec
        if found.ended or time.time() > allowance.expiry:
            status = f"ended by {found.ended}" if found.ended else "expired"
        else:
            status = "in force" if found.left else "spent"
        return Standing(
            id=found.id.hex(),
            status=status,
            owner=state.names([found.owner]),
            datasets=tuple(
                self._catalogue.title(state.dataset(s.dataset, s.number)) for s in seals
            ),
            features=spec.extractor if spec else "",
            classes=spec.classes if spec else (),
            custodians=tuple(state.names([member]) for member in seals[0].custodians),
            recipients=tuple(state.names([member]) for member in allowance.recipients),
            purposes=tuple(spelled(p) for p in Purpose if allowance.purposes >> p & 1),
            reserved_epsilon=epsilon_of(allowance.reserve),
            epsilon_left=epsilon_of(found.left),
            expires=moment(allowance.expiry),
            studies=tuple(study.hex() for study in found.studies),
        )

"""`member.studies`: propose a study, decide on it, and get its model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from coprime._arguments import checked, custodians_named, feature_spec, matching
from coprime._waiting import Advance, wait
from coprime.datasets import DEFAULT_FEATURES, Datasets, Reference
from coprime.model import Model
from coprime_ledger import state as ledger
from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.terms import Purpose, short
from coprime_ml.privacy import DEFAULT_EPSILON, epsilon_of, rho_of
from coprime_node.archive.manifest import read_card
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent
from coprime_node.studies import approval, recipient
from coprime_node.studies.plan import DEFAULT_PATIENCE, Plan, awaited, require_open


@dataclass(frozen=True)
class Study:
    """A study as every member sees it."""

    id: str
    status: str
    """open, completed, refused, aborted or cancelled."""
    recipient: str
    owners: tuple[str, ...]
    custodians: tuple[str, ...]
    """Any two of them could read the sealed rows together."""
    features: str
    classes: tuple[str, ...]
    purpose: str
    epsilon: float | None
    """At δ = 1e-5, for each patient. None means exact, and not private."""
    awaiting: str
    """What an open study needs next, and from whom."""


class Studies:
    def __init__(self, node: Node, advance: Advance, datasets: Datasets) -> None:
        self._node, self._advance, self._datasets = node, advance, datasets

    def propose(
        self,
        datasets: Sequence[Reference],
        *,
        features: str = DEFAULT_FEATURES,
        classes: Sequence[str] | None = None,
        custodians: Sequence[str] | None = None,
        privacy: Literal["private", "exact"] = "private",
        epsilon: float | None = None,
        purpose: str = "research",
        patience: float = DEFAULT_PATIENCE,
    ) -> Study:
        """Propose a blind study, of every class in the datasets unless `classes` says otherwise."""
        node = self._node
        node.require_active()
        if privacy not in ("private", "exact"):
            raise BadInput(f"The privacy is {privacy!r}.", hint="Choose private or exact.")
        if privacy == "exact" and epsilon is not None:
            raise BadInput("An exact study has no ε.", hint="Leave out one of the two.")
        purposes = {_spelled(known): known for known in Purpose}
        if purpose not in purposes:
            raise BadInput(
                f"The purpose is {purpose!r}.", hint=f"Choose from {', '.join(purposes)}."
            )
        if isinstance(datasets, str) or not datasets:
            raise BadInput("A study needs a list of one or more datasets.")
        found = [self._datasets.find(dataset) for dataset in datasets]
        labels = {label for dataset in found for label in read_card(node, dataset).images}
        spec = feature_spec(features, classes or sorted(labels))
        if unknown := [name for name in spec.classes if name not in labels]:
            raise BadInput(
                f"No dataset has the class {', '.join(unknown)}.",
                hint=f"They have {', '.join(sorted(labels))}.",
            )
        chosen = custodians_named(node.state, custodians)
        with checked():
            rho = (
                0 if privacy == "exact" else rho_of(DEFAULT_EPSILON if epsilon is None else epsilon)
            )
            id_ = recipient.propose(node, found, spec, chosen, rho, purposes[purpose], patience)
        return self.show(id_.hex())

    def show(self, study: Study | str) -> Study:
        found, state = self._find(study), self._node.state
        spec, terms = Plan.read(self._node, found).document.spec, found.terms
        return Study(
            id=found.id.hex(),
            status=found.status,
            recipient=state.members[found.recipient].name,
            owners=tuple(state.members[owner].name for owner in dict.fromkeys(found.owners)),
            custodians=tuple(state.members[member].name for member in terms.custodians),
            features=spec.extractor,
            classes=spec.classes,
            purpose=_spelled(Purpose(terms.purpose)),
            epsilon=_epsilon(found),
            awaiting=_awaiting(state, found),
        )

    def approve(
        self, study: Study | str, *, allow_exact: bool = False, progress: Progress = silent
    ) -> None:
        """Seal what the study needs, charge the patients' budget, and approve on the ledger."""
        node, found = self._node, self._find(study)
        approval.approve(node, found.id, allow_exact, progress)

        def pending(state: ledger.State) -> str:
            if node.me not in found.unapproved:
                return ""
            require_open(state, found)
            return f"{node.name}'s approval of study {short(found.id)} is not on the ledger yet."

        wait(node, self._advance, pending, [found.id])

    def refuse(self, study: Study | str) -> None:
        """End a study that uses this hospital's data. Budget that was charged stays spent."""
        approval.refuse(self._node, self._find(study).id)

    def wait(self, study: Study | str) -> Study:
        """Return once the study is complete. If it ends in another way, say how."""
        found = self._find(study)

        def pending(state: ledger.State) -> str:
            if found.status == "completed":
                return ""
            require_open(state, found)
            return f"Study {short(found.id)} needs {_awaiting(state, found)}."

        wait(self._node, self._advance, pending, [found.id])
        return self.show(study)

    def result(self, study: Study | str) -> Model:
        """Wait for the study, and return its model. Only its recipient has that."""
        found = self._find(study)
        if found.recipient != self._node.me:
            name = self._node.state.names([found.recipient])
            raise Refused(f"Only {name} receives the model of study {short(found.id)}.")
        self.wait(study)
        plan, statistics, head = recipient.result(self._node, found)
        return Model(plan.document.spec, statistics, head, _epsilon(found))

    def _find(self, study: Study | str) -> ledger.Study:
        state, typed = self._node.sync(), study.id if isinstance(study, Study) else study
        if len(found := matching(state.studies, typed)) != 1:
            raise BadInput(
                f"No one study has an id that begins {typed!r}.", hint="Give more digits."
            )
        return state.studies[found[0]]


def _spelled(purpose: Purpose) -> str:
    return purpose.name.lower().replace("_", "-")


def _epsilon(study: ledger.Study) -> float | None:
    return None if study.terms.exact else epsilon_of(study.terms.rho)


def _awaiting(state: ledger.State, study: ledger.Study) -> str:
    if study.status != "open":
        return ""
    need, members = awaited(state, study)
    return f"{need} from {state.names(members)}"

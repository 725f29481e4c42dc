"""`member.studies`: propose a study, decide on it, and get its model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from coprime._arguments import checked, chosen, custodians_named, renaming, signoff
from coprime._catalogue import DEFAULT_FEATURES, Catalogue, Reference
from coprime._ids import one_of
from coprime._waiting import Advance, wait
from coprime.model import Model
from coprime.stake import Stake, stake_in
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput, CoprimeError, Refused
from coprime_ledger.state import State
from coprime_ledger.terms import Purpose, short, spelled
from coprime_ml.privacy import DEFAULT_EPSILON, epsilon_of, rho_of
from coprime_ml.spec import DEFAULT_SLICES, FeatureSpec
from coprime_node.daemon import problems
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent
from coprime_node.studies import approval, recipient
from coprime_node.studies.examples import Selection
from coprime_node.studies.plan import Plan, StudyDocument, awaited, ending, require_open
from coprime_node.studies.sealing import own_seals

DEFAULT_WAIT_HOURS = 24.0


@dataclass(frozen=True)
class Study:
    """A study as every member sees it."""

    id: str
    title: str
    status: str
    """open, completed, refused, aborted or cancelled."""
    recipient: str
    owners: tuple[str, ...]
    datasets: tuple[str, ...]
    custodians: tuple[str, ...]
    """Any two of them could read the sealed rows together."""
    features: str
    classes: tuple[str, ...]
    unlisted_classes: tuple[str, ...]
    """Classes that no dataset has under that name: a slip, or for the owners to map."""
    slices: int
    moments: bool
    """Whether second moments are opened, beside the class counts and class sums."""
    purpose: str
    epsilon: float | None
    """At δ = 1e-5, for each patient. None means exact, and not private."""
    awaiting: str
    """What an open study needs next, and from whom."""
    ending: str
    problems: tuple[str, ...]
    """What this member's daemon has run into."""


class Studies:
    def __init__(self, node: Node, advance: Advance) -> None:
        self._node, self._advance, self._catalogue = node, advance, Catalogue(node)

    def propose(
        self,
        datasets: Sequence[Reference],
        *,
        title: str = "",
        features: str = DEFAULT_FEATURES,
        classes: Sequence[str] | None = None,
        slices: int = DEFAULT_SLICES,
        custodians: Sequence[str] | None = None,
        privacy: str = "private",
        epsilon: float | None = None,
        purpose: str = "research",
        wait_hours: float = DEFAULT_WAIT_HOURS,
    ) -> Study:
        """Propose a blind study, of every class in the datasets unless `classes` says otherwise."""
        node = self._node
        node.require_active()
        if (privacy := privacy.strip().lower()) not in ("private", "exact"):
            raise BadInput(f"The privacy is {privacy!r}.", hint="Choose private or exact.")
        if (exact := privacy == "exact") and epsilon is not None:
            raise BadInput("An exact study has no ε.", hint="Leave out one of the two.")
        if isinstance(datasets, str) or not datasets:
            raise BadInput("A study needs a list of one or more datasets.")
        found = [self._catalogue.find(dataset) for dataset in datasets]
        spec = self._catalogue.selection(found, features, classes, None, slices).spec
        with checked():
            rho = 0 if exact else rho_of(DEFAULT_EPSILON if epsilon is None else epsilon)
            # Under noise, second moments cost more than they add.
            document = StudyDocument(title=title, spec=spec, moments=exact, wait_hours=wait_hours)
        keepers = custodians_named(node.state, custodians)
        id_ = recipient.propose(node, found, document, keepers, rho, chosen(Purpose, purpose))
        return self.show(id_.hex())

    def list(self) -> tuple[Study, ...]:
        """The studies that this member has a part in."""
        studies, me = tuple(self._node.sync().studies.values()), self._node.me
        return tuple(self._listed(s) for s in studies if me in (*s.seats, *s.owners))

    def show(self, study: Study | str) -> Study:
        found = self._find(study)
        return self._describe(found, Plan.read(self._node, found).document)

    def stake(
        self, study: Study | str, *, class_map: Mapping[str, str] | None = None
    ) -> Stake | None:
        """What the study means for this hospital's patients. None if it uses none of them,
        or an erasure has retired the versions that it used.
        """
        found = self._find(study)
        return stake_in(self._node, found, self._selection(found, class_map))

    def approve(
        self,
        study: Study | str,
        *,
        steward: str | None = None,
        ethics: str = "",
        allow_exact: bool = False,
        class_map: Mapping[str, str] | None = None,
        progress: Progress = silent,
    ) -> Study:
        """Seal what the study needs, charge the patients' budget, and approve on the ledger."""
        node, id_ = self._node, self._find(study).id
        selection = self._selection(node.state.study(id_), class_map)
        approval.approve(node, id_, allow_exact, selection, signoff(steward, ethics), progress)

        def pending(state: State) -> str:
            if found := state.studies.get(id_):
                if node.me not in found.unapproved:
                    return ""
                require_open(state, found)
            return "The approval is not on the ledger yet."

        wait(node, self._advance, pending, id_)
        return self.show(study)

    def refuse(self, study: Study | str) -> Study:
        """End a study that uses this hospital's data. Budget that was charged stays spent."""
        approval.refuse(self._node, self._find(study).id)
        return self.show(study)

    def wait(self, study: Study | str) -> Study:
        """Return once the study is complete. If it ends in another way, say how."""
        id_ = self._find(study).id

        def pending(state: State) -> str:
            if (found := state.studies.get(id_)) is None:
                return f"Study {short(id_)} is not on the ledger."
            if found.status == "completed":
                return ""
            require_open(state, found)
            return f"Study {short(id_)} needs {_awaiting(state, found)}."

        wait(self._node, self._advance, pending, id_)
        return self.show(study)

    def result(self, study: Study | str) -> Model:
        """Wait for the study, and return its model. Only its recipient has that."""
        if (found := self._find(study)).recipient != self._node.me:
            name = self._node.state.names([found.recipient])
            raise Refused(f"Only {name} receives the model of study {short(found.id)}.")
        self.wait(study)
        plan, statistics, head = recipient.result(self._node, self._find(study))
        return Model(plan.document.spec, statistics, head, _epsilon(found), found.id.hex())

    def _selection(self, study: ledger.Study, class_map: Mapping[str, str] | None) -> Selection:
        """As this hospital approved it, or as it would with this map."""
        for id_, seal in own_seals(self._node):
            if id_ in study.seals.values():
                return seal.selection
        spec = Plan.read(self._node, study).document.spec
        return Selection(spec=spec, renames=renaming(class_map, spec.classes))

    def _find(self, study: Study | str) -> ledger.Study:
        studies = self._node.sync().studies
        return studies[one_of(studies, study.id if isinstance(study, Study) else study, "study")]

    def _listed(self, study: ledger.Study) -> Study:
        """One member's unreadable document must not hide the other studies, nor its own."""
        try:
            return self._describe(study, Plan.read(self._node, study).document)
        except CoprimeError as error:
            unknown = FeatureSpec.model_construct(extractor="", side=0, weights="", classes=())
            document = StudyDocument.model_construct(spec=unknown, moments=False, wait_hours=0)
            return replace(self._describe(study, document), problems=(str(error),))

    def _describe(self, study: ledger.Study, document: StudyDocument) -> Study:
        node, state, terms = self._node, self._node.state, study.terms
        datasets = [state.dataset(*v) for v in zip(terms.datasets, terms.versions, strict=True)]
        labels: Sequence[str] = document.spec.classes
        with suppress(CoprimeError):
            labels = self._catalogue.labels(datasets)
        return Study(
            id=study.id.hex(),
            title=document.title,
            status=study.status,
            recipient=state.names([study.recipient]),
            owners=tuple(state.names([owner]) for owner in dict.fromkeys(study.owners)),
            datasets=tuple(map(self._catalogue.title, datasets)),
            custodians=tuple(state.names([member]) for member in terms.custodians),
            features=document.spec.extractor,
            classes=document.spec.classes,
            unlisted_classes=tuple(name for name in document.spec.classes if name not in labels),
            slices=document.spec.slices,
            moments=document.moments,
            purpose=spelled(Purpose(terms.purpose)),
            epsilon=_epsilon(study),
            awaiting=_awaiting(state, study),
            ending=ending(state, study),
            problems=tuple(problems(node, study.id, *study.seals.values())),
        )


def _epsilon(study: ledger.Study) -> float | None:
    return None if study.terms.exact else epsilon_of(study.terms.rho)


def _awaiting(state: State, study: ledger.Study) -> str:
    if study.status != "open":
        return ""
    need, members = awaited(state, study)
    return f"{need} from {state.names(members)}"

"""`member.studies`: propose a study, decide on it, and get its model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from coprime import outcomes
from coprime._arguments import checked, renaming, signoff
from coprime._catalogue import Catalogue, Reference
from coprime._ids import one_of
from coprime._waiting import Advance, wait
from coprime.model import Model
from coprime.outcomes import Validated
from coprime.proposal import Estimate, Proposal, Wanted, draw_up
from coprime.stake import Stake, stake_in
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput, CoprimeError, Refused
from coprime_ledger.state import State
from coprime_ledger.terms import Purpose, short, spelled
from coprime_ml.spec import FeatureSpec
from coprime_node.daemon import problems
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent
from coprime_node.studies import approval
from coprime_node.studies.budget import exhausted
from coprime_node.studies.document import Blind, Network, StudyDocument
from coprime_node.studies.examples import Selection
from coprime_node.studies.plan import Plan, awaited, ending, is_ready, require_open
from coprime_node.studies.recipient import checkpoint
from coprime_node.studies.reply import answered
from coprime_node.studies.sealing import own_seals
from coprime_node.studies.sites import approved_selection


@dataclass(frozen=True)
class Study:
    """A study as every member sees it."""

    id: str
    title: str
    status: str
    """open, completed, refused, aborted or cancelled."""
    kind: str
    """blind, calibration, head, network or evaluation. All but the first are federated."""
    recipient: str
    owners: tuple[str, ...]
    datasets: tuple[str, ...]
    roster: tuple[str, ...]
    """Who computes. In a blind study, any two of them could read the sealed rows together."""
    features: str
    """Or the architecture."""
    calibrated: bool
    classes: tuple[str, ...]
    unlisted_classes: tuple[str, ...]
    """Classes that no dataset has under that name: a slip, or for the owners to map."""
    slices: int
    moments: bool
    """Whether second moments are opened, beside the class counts and class sums."""
    side: str
    """Which patients it takes: train, test or all."""
    leave_out_spent: bool
    sources: tuple[str, ...]
    """The studies whose calibration, head or models it takes."""
    rounds: int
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

    def propose(self, datasets: Sequence[Reference], **terms: Any) -> Study:
        """Propose a study whose result this member will receive. `terms` are a template's."""
        return self.show(self._draw_up(datasets, terms).send(self._node).hex())

    def estimate(self, datasets: Sequence[Reference], **terms: Any) -> Estimate | None:
        """Check the terms, and propose nothing. None if it trains nothing under noise."""
        return self._draw_up(datasets, terms).estimate

    def list(self) -> tuple[Study, ...]:
        """The studies that this member has a part in."""
        studies, me = tuple(self._node.sync().studies.values()), self._node.me
        return tuple(self._listed(s) for s in studies if me in (*s.seats, *s.owners))

    def show(self, study: Study | str) -> Study:
        return self._describe(Plan.read(self._node, self._find(study)))

    def stake(
        self, study: Study | str, *, class_map: Mapping[str, str] | None = None
    ) -> Stake | None:
        """What the study means for this hospital's patients. None if it uses none of them,
        or an erasure has retired the versions that it used.
        """
        found = self._find(study)
        return stake_in(self._node, Plan.read(self._node, found), self._selection(found, class_map))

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
        """Prepare what the study needs, charge the patients' budget, and approve on the ledger."""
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
        """End a study of this hospital's data, or one's own. Charged budget stays spent."""
        if (found := self._find(study)).recipient == self._node.me:
            self._node.ledger.studies.abort(found.id, [])
        else:
            approval.refuse(self._node, found.id)
        return self.show(study)

    def wait(self, study: Study | str) -> Study:
        """Return once the study is complete. If it ends in another way, say how."""
        id_, rounds = (found := self._find(study)).id, Plan.read(self._node, found).rounds

        def pending(state: State) -> str:
            if (found := state.studies.get(id_)) is None:
                return f"Study {short(id_)} is not on the ledger."
            if found.status == "completed":
                return ""
            require_open(state, found)
            return f"Study {short(id_)} needs {self._awaiting(found, rounds)}."

        wait(self._node, self._advance, pending, id_)
        return self.show(study)

    def result(
        self, study: Study | str, *, head: str | None = None, classes: Sequence[str] | None = None
    ) -> Model:
        """Wait for the study, and return its model. A blind one has several heads, at no cost."""
        return outcomes.model(self._node, self._completed(study), head, classes)

    def validation(self, study: Study | str) -> tuple[Validated, ...]:
        """Wait for an `evaluate` study, and return each model's figures."""
        return outcomes.validation(self._node, self._completed(study))

    def _draw_up(self, datasets: Sequence[Reference], terms: dict[str, Any]) -> Proposal:
        self._node.require_active()
        if isinstance(datasets, str) or not datasets:
            raise BadInput("A study needs a list of one or more datasets.")
        with checked():
            wanted = Wanted.model_validate({name: _plain(value) for name, value in terms.items()})
        return draw_up(self._node, list(map(self._catalogue.find, datasets)), wanted)

    def _completed(self, study: Study | str) -> Plan:
        if (found := self._find(study)).recipient != self._node.me:
            name = self._node.state.names([found.recipient])
            raise Refused(f"Only {name} receives the result of study {short(found.id)}.")
        self.wait(study)
        return Plan.read(self._node, self._find(study))

    def _selection(self, study: ledger.Study, class_map: Mapping[str, str] | None) -> Selection:
        """As this hospital approved it, or as it would with this map."""
        node = self._node
        sealed = (seal.selection for id_, seal in own_seals(node) if id_ in study.seals.values())
        if approved := approved_selection(node, study.id) or next(sealed, None):
            return approved
        document = Plan.read(node, study).document
        spent = exhausted(node, study.terms.rho) if document.leave_out_spent else frozenset()
        renames = renaming(class_map, document.spec.classes)
        return Selection(spec=document.spec, renames=renames, left_out=spent)

    def _find(self, study: Study | str) -> ledger.Study:
        studies = self._node.sync().studies
        return studies[one_of(studies, study.id if isinstance(study, Study) else study, "study")]

    def _listed(self, study: ledger.Study) -> Study:
        """One member's unreadable document must not hide the other studies, nor its own."""
        try:
            return self._describe(Plan.read(self._node, study))
        except CoprimeError as error:
            spec = FeatureSpec.model_construct(extractor="", side=0, weights="", classes=())
            blank: dict[str, Any] = {"patients": 0, "counts": (), "wait_hours": 0}
            document = StudyDocument.model_construct(
                None, spec=spec, task=Blind(moments=False), **blank
            )
            return replace(self._describe(Plan(study, document)), problems=(str(error),))

    def _describe(self, plan: Plan) -> Study:
        node, state, study, document = self._node, self._node.state, plan.study, plan.document
        terms, task = study.terms, document.task
        datasets = list(map(state.dataset, terms.datasets, terms.versions))
        labels: Sequence[str] = document.spec.classes
        with suppress(CoprimeError):
            labels = self._catalogue.labels(datasets)
        return Study(
            id=study.id.hex(),
            title=document.title,
            status=study.status,
            kind=task.kind,
            recipient=state.names([study.recipient]),
            owners=tuple(state.names([owner]) for owner in plan.sites),
            datasets=tuple(map(self._catalogue.title, datasets)),
            roster=tuple(state.names([member]) for member in terms.roster),
            features=task.recipe.architecture
            if isinstance(task, Network)
            else document.spec.extractor,
            calibrated=bool(document.spec.centre),
            classes=document.spec.classes,
            unlisted_classes=tuple(name for name in document.spec.classes if name not in labels),
            slices=document.spec.slices,
            moments=isinstance(task, Blind) and task.moments,
            side=document.side,
            leave_out_spent=document.leave_out_spent,
            sources=tuple(source.hex() for source in document.sources),
            rounds=plan.rounds,
            purpose=spelled(Purpose(terms.purpose)),
            epsilon=outcomes.epsilon(study),
            awaiting=self._awaiting(study, plan.rounds),
            ending=ending(state, study),
            problems=tuple(problems(node, study.id, *study.seals.values())),
        )

    def _awaiting(self, study: ledger.Study, rounds: int) -> str:
        node = self._node
        if study.status != "open":
            return ""
        need, members = awaited(node.state, study)
        if rounds == 1 or not is_ready(node.state, study):
            return f"{need} from {node.state.names(members)}"
        # Only the first round is on the ledger. The recipient and the roster count the rest.
        request = checkpoint(node, study.id)
        at = request.round if request else min(answered(node, study.id) + 1, rounds)
        return f"round {at} of {rounds} from {node.state.names(study.terms.roster)}"


def _plain(term: object) -> object:
    """A study stands for its id, and a path for its text."""
    if isinstance(term, list | tuple):
        return list(map(_plain, term))
    return term.id if isinstance(term, Study) else str(term) if isinstance(term, PathLike) else term

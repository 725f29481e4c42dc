"""What a study means for one hospital's patients: what its steward needs in order to decide."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from coprime_ledger.errors import CoprimeError
from coprime_ledger.terms import moment
from coprime_ml.privacy import epsilon_of, rho_of
from coprime_node.archive.manifest import read_manifest
from coprime_node.node import Node
from coprime_node.signoff import Signoff
from coprime_node.studies import budget
from coprime_node.studies.approval import require_approvable
from coprime_node.studies.examples import Selection
from coprime_node.studies.plan import Plan, own_datasets


@dataclass(frozen=True)
class Approval:
    steward: str
    ethics: str
    time: str
    standing: bool


@dataclass(frozen=True)
class Stake:
    """The ε figures are for the patient of this cohort who has the least budget left."""

    patients: int
    images: int
    other_classes: Mapping[str, int]
    """Images that stay out because the study lacks their class."""
    left_out: int
    """Patients who stay out because their budget is gone."""
    held: int
    lifetime_epsilon: float
    epsilon_before: float
    """Spent or reserved apart from this study."""
    epsilon_after: float
    studies_left: int | None
    """How many more studies at this one's ε the budget covers after it."""
    released_exactly: int
    """Patients who have been in a study without privacy."""
    obstacle: str
    """Why an approval would be refused, if it would."""
    approval: Approval | None


def stake_in(node: Node, plan: Plan, selection: Selection) -> Stake | None:
    study, side = plan.study, plan.document.side
    datasets = own_datasets(node, study).values()
    if not datasets or any(node.state.is_retired(d.id, d.number) for d in datasets):
        return None
    entries = [entry for dataset in datasets for entry in read_manifest(node, dataset).entries]
    used = selection.cohort(entries, side)
    wanted = selection.model_copy(update={"left_out": frozenset()}).cohort(entries, side)
    files = {entry.file for entry in wanted}
    others = Counter(
        e.label for e in entries if e.usable and side in (e.split, "all") and e.file not in files
    )
    patients, rho = {entry.patient for entry in used}, study.terms.rho

    standings = [s.id for s in node.state.standings.values() if study.id in s.studies]
    signoffs = {subject: Signoff.find(node, subject) for subject in (*standings, study.id)}
    approvals = [
        Approval(s.approver.steward, s.approver.ethics, moment(s.approver.time), id_ != study.id)
        for id_, s in signoffs.items()
        if s
    ]
    obstacle = ""
    if not approvals and study.status == "open":
        try:
            require_approvable(node, plan, selection)
        except CoprimeError as refusal:
            obstacle = str(refusal)

    spent, lifetime = budget.spent(node), node.home.settings.lifetime_epsilon
    before = max((spent.get(patient, 0) for patient in patients), default=0) - rho * bool(approvals)
    return Stake(
        patients=len(patients),
        images=len(used),
        other_classes=dict(sorted(others.items())),
        left_out=len({entry.patient for entry in wanted} - patients),
        held=sum(bool(entry.hold) for entry in entries),
        lifetime_epsilon=lifetime,
        epsilon_before=epsilon_of(before),
        epsilon_after=epsilon_of(before + rho),
        studies_left=max(0, (rho_of(lifetime) - before - rho) // rho) if rho else None,
        released_exactly=len(patients & budget.released_exactly(node)),
        obstacle=obstacle,
        approval=approvals[0] if approvals else None,
    )

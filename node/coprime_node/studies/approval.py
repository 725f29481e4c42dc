"""An owner's decision on a study."""

from collections.abc import Iterator
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.subjects import Dataset, Study
from coprime_ledger.terms import Role, short
from coprime_node.database import transaction
from coprime_node.node import Duty, Node
from coprime_node.parallel import Progress
from coprime_node.signoff import Signoff
from coprime_node.studies import budget, sealing, sites
from coprime_node.studies.examples import Selection
from coprime_node.studies.plan import Plan, own_datasets, require_open


def approve(
    node: Node,
    study_id: bytes,
    allow_exact: bool,
    selection: Selection,
    signoff: Signoff,
    progress: Progress,
) -> None:
    """Prepare what the study needs and charge the budget. The daemon then tells the ledger."""
    study, datasets = _own_part(node, study_id)
    if node.me not in study.unapproved or _is_approved(node, study):
        return
    if study.terms.exact and not allow_exact:
        raise Refused(
            f"Study {short(study_id)} is exact, so it is not private: its result can show who "
            "was in it, whatever other studies promised those patients.",
            hint="To accept that, approve it with --allow-exact (allow_exact=True in Python).",
        )
    # Checked now so that a refusal comes before minutes of work, and again when it is charged.
    patients = require_approvable(node, plan := Plan.read(node, study), selection)
    seals = []
    for position, dataset in datasets.items():
        if study.terms.federated:
            sites.prepare(node, plan, dataset, selection, progress)
            seal = bytes(32)
        else:
            seal = sealing.seal(node, dataset, selection, study.terms.roster, progress)
        seals.append((study_id, position, seal))
    with transaction(node.database):
        if not _is_approved(node, study):
            budget.charge(node, study_id, study.terms.rho, patients)
            signoff.store(node, study_id, patients)
            row = study_id, selection.to_bytes()
            node.database.execute("INSERT INTO selections VALUES (?, ?)", row)
            node.database.executemany("INSERT INTO approvals VALUES (?, ?, ?)", seals)


def require_approvable(node: Node, plan: Plan, selection: Selection) -> budget.Contributions:
    """Return the cohort, or say why this hospital cannot approve."""
    datasets, side = own_datasets(node, plan.study).values(), plan.document.side
    patients = budget.cohort_of(node, datasets, selection, side)
    if plan.study.terms.federated:
        sites.require_able(node, plan, patients)
    budget.require_allowed(node, plan.study.terms.rho, patients)
    return patients


def refuse(node: Node, study_id: bytes) -> None:
    _, datasets = _own_part(node, study_id)
    node.ledger.studies.refuse(study_id, min(datasets))


def duties(node: Node) -> Iterator[Duty]:
    for id_, position, seal in node.database.execute("SELECT * FROM approvals").fetchall():
        study = node.state.studies.get(id_)
        wanted = study and study.status == "open" and position not in study.approved
        if (
            wanted
            and (seal in node.state.seals or not any(seal))
            and (signoff := Signoff.find(node, id_))
        ):
            send = partial(node.ledger.studies.approve, id_, position, seal, signoff.commitment)
            yield Duty(id_, "approve the study", send)


def _own_part(node: Node, study_id: bytes) -> tuple[Study, dict[int, Dataset]]:
    node.require_active(Role.HOSPITAL)
    study = node.state.study(study_id)
    if not (datasets := own_datasets(node, study)):
        raise Refused(f"Study {short(study_id)} uses no dataset of {node.name}.")
    require_open(node.state, study)
    return study, datasets


def _is_approved(node: Node, study: Study) -> bool:
    query = "SELECT 1 FROM approvals WHERE study = ?"
    return node.database.execute(query, [study.id]).fetchone() is not None

"""An owner's decision on a study."""

from collections.abc import Iterator
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.state import Dataset, Study
from coprime_ledger.terms import Role, short
from coprime_ml.spec import FeatureSpec
from coprime_node.database import transaction
from coprime_node.node import Duty, Node
from coprime_node.parallel import Progress
from coprime_node.studies import budget, sealing
from coprime_node.studies.examples import cohort
from coprime_node.studies.plan import Plan, require_open


def approve(node: Node, study_id: bytes, allow_exact: bool, progress: Progress) -> None:
    """Seal what the study needs and charge the budget. The daemon then tells the ledger."""
    study, datasets = _own_part(node, study_id)
    if _is_approved(node, study):
        return
    if study.terms.exact and not allow_exact:
        raise Refused(
            f"Study {short(study_id)} is exact, so it is not private: its result can show who "
            "was in it, whatever other studies promised those patients.",
            hint="To accept that, approve it with allow_exact=True.",
        )
    spec = Plan.read(node, study).document.spec
    patients = _contributions(node, list(datasets.values()), spec)
    # Checked now so that a refusal comes before minutes of sealing, and again when it is charged.
    budget.require_allowed(node, study, patients)
    seals = [
        (study_id, position, sealing.seal(node, dataset, spec, study.terms.custodians, progress))
        for position, dataset in datasets.items()
    ]
    with transaction(node.database):
        if not _is_approved(node, study):
            budget.charge(node, study, patients)
            node.database.executemany("INSERT INTO approvals VALUES (?, ?, ?)", seals)


def refuse(node: Node, study_id: bytes) -> None:
    _, datasets = _own_part(node, study_id)
    node.ledger.studies.refuse(study_id, min(datasets))


def duties(node: Node) -> Iterator[Duty]:
    for id_, position, seal in node.database.execute("SELECT * FROM approvals").fetchall():
        study = node.state.studies[id_]
        if study.status == "open" and position not in study.seals and seal in node.state.seals:
            send = partial(node.ledger.studies.approve, id_, position, seal)
            yield Duty(id_, "approve the study", send)


def _own_part(node: Node, study_id: bytes) -> tuple[Study, dict[int, Dataset]]:
    """An open study, and this node's datasets in it by position."""
    node.require_active(Role.HOSPITAL)
    study = node.state.study(study_id)
    datasets = {
        position: node.state.dataset(study.terms.datasets[position], study.terms.versions[position])
        for position, owner in enumerate(study.owners)
        if owner == node.me
    }
    if not datasets:
        raise Refused(f"Study {short(study_id)} uses no dataset of {node.name}.")
    require_open(node.state, study)
    return study, datasets


def _is_approved(node: Node, study: Study) -> bool:
    query = "SELECT 1 FROM approvals WHERE study = ?"
    return node.database.execute(query, [study.id]).fetchone() is not None


def _contributions(node: Node, datasets: list[Dataset], spec: FeatureSpec) -> budget.Contributions:
    patients: dict[str, bytes] = {}
    for dataset in datasets:
        if not (own := budget.contributions(cohort(node, dataset, spec, "train"))):
            raise sealing.no_cohort(dataset, spec)
        if shared := own.keys() & patients.keys():
            raise Refused(
                f"{len(shared)} of {node.name}'s patients are in two of the study's datasets. "
                "They would count twice, which the noise does not cover.",
                hint="Ask for a study of datasets that share no patient.",
            )
        patients |= own
    return patients

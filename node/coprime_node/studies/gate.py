"""The one gate. A node computes for a study only with a plan that came from here."""

from coprime_ledger.errors import Refused
from coprime_ledger.terms import short
from coprime_ml.statistics import require_capacity
from coprime_node.node import Node
from coprime_node.studies.plan import Plan, awaited, is_ready, is_shunned, require_open
from coprime_node.studies.sealing import read_rows


def authorise(node: Node, study_id: bytes) -> Plan:
    """Return the study's plan if this node may compute for it now."""
    state = node.sync()
    study = state.study(study_id)
    if node.me not in study.terms.roster:
        raise Refused(f"{node.name} is not on the roster of study {short(study_id)}.")
    require_open(state, study)
    if is_shunned(node, study):
        raise Refused(f"{node.name} was restored from a backup after this study was approved.")
    if inactive := [m for m in (*study.seats, *study.owners) if not state.is_active(m)]:
        raise Refused(f"Study {short(study_id)} involves {state.names(inactive)}, now suspended.")
    if not is_ready(state, study):
        need, members = awaited(state, study)
        raise Refused(f"Study {short(study_id)} still needs {need} from {state.names(members)}.")

    plan, patients = Plan.read(node, study), 0
    if study.terms.federated:
        return plan
    for seal in (state.seals[seal_id] for seal_id in study.seals.values()):
        sealed = read_rows(node, seal)
        if sealed.spec != plan.document.spec:
            owner = state.names([seal.owner])
            raise Refused(f"{owner} sealed its rows under another feature spec than the study's.")
        patients += sealed.patients
    try:
        require_capacity(patients, plan.total_noise)
    except OverflowError as error:
        raise Refused(str(error), hint="Propose a study of fewer datasets.") from None
    return plan

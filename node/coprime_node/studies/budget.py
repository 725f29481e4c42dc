"""Each patient's lifetime privacy budget, and the rules for releases that have no privacy."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from coprime_ledger.errors import Refused
from coprime_ledger.subjects import Dataset
from coprime_ledger.terms import short
from coprime_ml.privacy import epsilon_of, rho_of
from coprime_node.archive.holding import latest_version
from coprime_node.archive.manifest import Entry, has_manifest_key, read_manifest, stored_manifest
from coprime_node.crypto.tags import Part, Tag
from coprime_node.database import transaction
from coprime_node.node import Node
from coprime_node.studies.examples import Selection, Side
from coprime_node.studies.sealing import no_cohort

MIN_EXACT_PATIENTS = 10

ANYONE, UNKNOWN = "*", b""
"""The patient and the contribution of a release that this home has no record of."""

Contributions = Mapping[str, bytes]
"""For each patient of a cohort, a hash of the images and labels that they put in."""


def contributions(entries: Iterable[Entry], slices: int) -> Contributions:
    parts: dict[str, list[Part]] = defaultdict(list)
    for entry in sorted(entries):
        parts[entry.patient] += entry.file, entry.label, min(entry.frames, slices)
    return {patient: Tag.CONTRIBUTION.hash(*files) for patient, files in parts.items()}


def cohort_of(
    node: Node, datasets: Iterable[Dataset], selection: Selection, side: Side = "train"
) -> Contributions:
    """The patients of datasets that are to be used together."""
    patients: dict[str, bytes] = {}
    for dataset in datasets:
        cohort = selection.cohort(read_manifest(node, dataset).entries, side)
        _require_current(node, dataset, cohort)
        if not (own := contributions(cohort, selection.spec.slices)):
            raise no_cohort(dataset, selection, side)
        if shared := own.keys() & patients.keys():
            raise Refused(
                f"{len(shared)} of {node.name}'s patients are in two of these datasets. "
                "They would count twice, which the noise does not cover.",
                hint="Use datasets that share no patient.",
            )
        patients |= own
    return patients


def spent(node: Node) -> dict[str, int]:
    """The ρ that each patient has been charged, over all datasets and versions."""
    own = dict(node.database.execute("SELECT patient, SUM(rho) FROM releases GROUP BY patient"))
    if not (everyone := own.pop(ANYONE, 0)):
        return own
    return {patient: own.get(patient, 0) + everyone for patient in _enrolled(node) | own.keys()}


def released_exactly(node: Node) -> set[str]:
    found = {row[0] for row in node.database.execute("SELECT patient FROM releases WHERE rho = 0")}
    return _enrolled(node) if ANYONE in found else found


def exhausted(node: Node, rho: int) -> frozenset[str]:
    """The patients whose lifetime budget cannot cover this."""
    count_unrecorded(node)
    limit, charged = rho_of(node.home.settings.lifetime_epsilon) - rho, spent(node)
    return frozenset(p for p in _enrolled(node) if rho and charged.get(p, 0) > limit)


def charged_for(node: Node, study: bytes) -> Contributions:
    """The cohort that this hospital put into a study, by its own approval or a standing one."""
    subjects = [study, *(s.id for s in node.state.standings.values() if study in s.studies)]
    query = "SELECT patient, contribution FROM releases WHERE study = ?"
    return dict(row for subject in subjects for row in node.database.execute(query, [subject]))


def count_unrecorded(node: Node) -> int:
    """Charge every patient for the approvals that the ledger has and this home has lost."""
    recorded = {row[0] for row in node.database.execute("SELECT DISTINCT study FROM releases")}
    costs = {id_: rho for id_, (rho, _) in _approvals(node).items() if id_ not in recorded}
    rows = [(id_, ANYONE, UNKNOWN, rho) for id_, rho in costs.items()]
    if rows:
        with transaction(node.database):
            node.database.executemany("INSERT OR IGNORE INTO releases VALUES (?, ?, ?, ?)", rows)
    return len(rows)


def apportion_unrecorded(node: Node) -> None:
    """Narrow those charges to the patients of their datasets, where that is known."""
    query, approvals = "SELECT study FROM releases WHERE patient = ?", _approvals(node)
    for (id_,) in node.database.execute(query, [ANYONE]).fetchall():
        rho, datasets = approvals[id_]
        if all(has_manifest_key(node, dataset) for dataset in datasets):
            # Only a federated study can be an evaluation, which takes held-out patients.
            federated = id_ in node.state.studies and node.state.studies[id_].terms.federated
            entries = (e for d in datasets for e in stored_manifest(node, d).entries)
            rows = {
                (id_, e.patient, UNKNOWN, rho) for e in entries if federated or e.split == "train"
            }
            with transaction(node.database):
                node.database.execute("DELETE FROM releases WHERE study = ?", [id_])
                node.database.executemany("INSERT INTO releases VALUES (?, ?, ?, ?)", rows)


def require_allowed(node: Node, rho: int, cohort: Contributions) -> None:
    """A `rho` of 0 stands for an exact release."""
    count_unrecorded(node)
    if not rho:
        _require_distinct_cohort(node, cohort)
        return
    lifetime, charged = node.home.settings.lifetime_epsilon, spent(node)
    if over := exhausted(node, rho) & cohort.keys():
        most = max(charged.get(patient, 0) for patient in over)
        raise Refused(
            f"The privacy budget of {len(over)} of {node.name}'s {len(cohort)} patients cannot "
            f"cover this: it would take them from ε = {epsilon_of(most):.2f} to "
            f"{epsilon_of(most + rho):.2f}, and their lifetime limit is {lifetime:g}.",
            hint="It needs a smaller ε, or to be proposed with --leave-out-spent.",
        )


def charge(node: Node, subject: bytes, rho: int, cohort: Contributions) -> None:
    """Check and charge. The caller holds a transaction, so two approvals cannot both slip in."""
    require_allowed(node, rho, cohort)
    rows = [(subject, patient, digest, rho) for patient, digest in cohort.items()]
    node.database.executemany("INSERT INTO releases VALUES (?, ?, ?, ?)", rows)


def _enrolled(node: Node) -> set[str]:
    return {row[0] for row in node.database.execute("SELECT pseudonym FROM patients")}


def _approvals(node: Node) -> dict[bytes, tuple[int, list[Dataset]]]:
    """The cost and the datasets of each approval of this hospital's that is on the ledger."""
    state, found = node.state, {}
    standings = [standing for standing in state.standings.values() if standing.owner == node.me]
    for standing in standings:
        seals = (state.seals[seal] for seal in standing.allowance.seals)
        datasets = [state.dataset(seal.dataset, seal.number) for seal in seals]
        found[standing.id] = standing.allowance.reserve, datasets
    covered = {study for standing in standings for study in standing.studies}
    for id_, study in state.studies.items():
        if node.me in study.approvals and id_ not in covered:
            versions = map(state.dataset, study.terms.datasets, study.terms.versions)
            found[id_] = study.terms.rho, [d for d in versions if d.owner == node.me]
    return found


def _require_current(node: Node, dataset: Dataset, cohort: Iterable[Entry]) -> None:
    """An old version must not be a way to the files that a steward has since masked or dropped."""
    latest = latest_version(node, dataset.id)
    if latest and latest.number != dataset.number:
        current = {entry.file for entry in read_manifest(node, latest).entries}
        if changed := sum(entry.file not in current for entry in cohort):
            raise Refused(
                f"Version {dataset.number} has {changed} files that were later masked or dropped.",
                hint=f"Use version {latest.number}.",
            )


def _require_distinct_cohort(node: Node, cohort: Contributions) -> None:
    """Subtracting one exact result from another leaves the patients in which they differ."""
    hint = "Ask for a private study instead."
    if len(cohort) < MIN_EXACT_PATIENTS:
        raise Refused(
            f"An exact study needs at least {MIN_EXACT_PATIENTS} patients from each hospital, "
            f"and {node.name} has {len(cohort)} in this one.",
            hint=hint,
        )
    earlier: dict[bytes, set[tuple[str, bytes]]] = defaultdict(set)
    query = "SELECT study, patient, contribution FROM releases WHERE rho = 0"
    for study, patient, digest in node.database.execute(query):
        earlier[study].add((patient, digest))
    for study, released in earlier.items():
        unknown = {patient for patient, digest in released if digest == UNKNOWN}
        if not unknown.isdisjoint([ANYONE, *cohort]):
            raise Refused(
                f"{node.name} lost its record of exact study {short(study)}, so it cannot tell "
                "whom the two results together would reveal.",
                hint=hint,
            )
        differing = len({patient for patient, _ in released ^ set(cohort.items())})
        if 0 < differing < MIN_EXACT_PATIENTS:
            raise Refused(
                f"This cohort differs from that of exact study {short(study)} in only "
                f"{differing} of {node.name}'s patients, whom the two results would reveal.",
                hint=hint,
            )

"""Adding a folder, or labels that came later, to a dataset. The daemon then does the rest."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from coprime_ledger.errors import BadInput, Refused
from coprime_node.archive import inbox
from coprime_node.archive.draft import drafting, require_classes
from coprime_node.archive.manifest import Entry
from coprime_node.archive.patients import enrol, erased_among, pseudonyms
from coprime_node.intake.batch import cleaned_sources
from coprime_node.intake.folder import (
    Folder,
    index_rows,
    note_split,
    require_one_patient_each,
    unmatched,
)
from coprime_node.intake.labels import Problem, Row, Split, read_labels
from coprime_node.intake.tree import fold
from coprime_node.node import Node
from coprime_node.parallel import Progress


@dataclass(frozen=True)
class Added:
    dataset: bytes
    number: int
    new: int
    problems: tuple[Problem, ...]
    erased: int = 0


def add(node: Node, folder: Folder, name: str | None, progress: Progress) -> Added:
    """Make the next version of the dataset with this name, unless the folder changes nothing."""
    require_images(folder)
    require_classes(set(folder.classes))
    with drafting(node, name, folder.root) as draft:
        names, problems = pseudonyms(node), list(folder.problems)
        folder, erased = _without_erased(node, folder)
        ids = {names.patient(id_): id_ for id_ in folder.patients}
        enrolled = enrol(node, {alias: folder.patients[id_] for alias, id_ in ids.items()}, ids)
        patients = {id_: enrolled[alias] for alias, id_ in ids.items()}
        for source, cleaned in cleaned_sources(folder, names):
            if isinstance(cleaned, Problem):
                problems.append(cleaned)
            else:
                keys = tuple(map(names.label_key, source.keys))
                draft.put(patients[source.patient], cleaned, source.label, keys)
            progress(1)
        if erased and not (draft.entries or problems):
            raise Refused("Every image is of a patient who has been erased.")
        if not draft.entries:
            raise BadInput(f"No image could be read. {problems[0] if problems else ''}")
        return Added(draft.dataset, draft.commit(), draft.new, tuple(problems), erased)


def label(node: Node, name: str, path: Path | None, progress: Progress) -> Added:
    """Archive what has arrived in a dataset's inbox, and give or correct labels."""
    table, names = read_labels(path) if path else None, pseudonyms(node)
    written = index_rows(table.rows if table else ()).values()
    rows = {names.label_key(_comparable(row)): row for row in written}
    matched: dict[Row, set[str]] = defaultdict(set)

    def row_for(image: inbox.Arrival | Entry) -> Row | None:
        for row in (rows[key] for key in image.keys if key in rows):
            # Two batches can use one file name, and then only the patient tells them apart.
            if not row.patient or names.label_key(("patient", row.patient)) in image.keys:
                matched[row].add(image.patient)
                return row
        return None

    with drafting(node, name) as draft:
        waiting = inbox.listing(node, name)
        splits: dict[str, Split | None] = {}
        places = {}
        known: list[inbox.Arrival | Entry] = [*waiting, *draft.entries.values()]
        for image in known:
            row = row_for(image)
            note_split(splits, image.patient, row.split if row else None, row.where if row else "")
            places[image.patient] = f"of {row.where}" if row else image.patient
        require_one_patient_each(matched)
        patients = enrol(node, splits, places)
        for arrival in waiting:
            draft.put(patients[arrival.patient], inbox.read(node, arrival), "", arrival.keys)
            progress(1)
        if not draft.entries:
            raise BadInput(f"Dataset {name} has no images yet.", hint="Check its name.")
        for source, entry in draft.entries.items():
            if row := row_for(entry):
                draft.entries[source] = entry._replace(label=row.label)
        number = draft.commit()
        inbox.remove(node, waiting)
    unused = unmatched(row for row in rows.values() if row not in matched)
    return Added(draft.dataset, number, draft.new, (*(table.problems if table else ()), *unused))


def describe(node: Node, name: str, description: str | None, modality: str | None) -> Added:
    """Change what the catalogue says of a dataset."""
    with drafting(node, name) as draft:
        draft.description = draft.description if description is None else description
        draft.modality = draft.modality if modality is None else modality
        return Added(draft.dataset, draft.commit(), 0, ())


def require_images(folder: Folder) -> None:
    if not folder.sources:
        filtered = (
            f"All {folder.filtered} are of another modality or view." if folder.filtered else ""
        )
        hint = str(folder.problems[0]) if folder.problems else filtered
        raise BadInput(f"{folder.root} has no usable image.", hint=hint)


def _without_erased(node: Node, folder: Folder) -> tuple[Folder, int]:
    """A patient is known by the labels' number for them, and by the one in their headers."""
    ids = {
        (source.patient, value)
        for source in folder.sources
        for kind, value in (("patient", source.patient), *source.keys)
        if kind == "patient"
    }
    gone = erased_among(node, {value for _, value in ids})
    erased = {patient for patient, value in ids if value in gone}
    kept = folder.select({p: split for p, split in folder.patients.items() if p not in erased})
    return kept, len(folder.sources) - len(kept.sources)


def _comparable(row: Row) -> tuple[str, str]:
    kind, value = row.key
    return kind, fold(value) if kind == "file" else value

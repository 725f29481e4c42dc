"""Writing restored files into a folder that `dataset add` can read again."""

import csv
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from coprime_node.access.terms import Released
from coprime_node.archive.manifest import Entry
from coprime_node.disk import require_unused
from coprime_node.intake.folder import LABELS
from coprime_node.intake.images import suffix
from coprime_node.parallel import Progress
from coprime_node.spreadsheet import as_text


def write_folder(
    out: Path, files: Iterable[tuple[Entry | Released, bytes]], progress: Progress
) -> int:
    """The folder appears whole or not at all. Returns the number of files."""
    require_unused(out)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(dir=out.parent, prefix=f".{out.name}-"))
    try:
        rows = []
        for entry, data in files:
            name = f"{entry.patient}/{entry.file.hex()[:24]}.{suffix(data)}"
            (partial / entry.patient).mkdir(exist_ok=True)
            (partial / name).write_bytes(data)
            rows.append((name, as_text(entry.label), entry.patient, entry.split, entry.hold))
            progress(1)
        with (partial / LABELS).open("w", encoding="utf-8", newline="") as labels:
            csv.writer(labels).writerows([("file", "label", "patient", "split", "held"), *rows])
        partial.replace(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return len(rows)

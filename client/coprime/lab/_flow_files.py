"""Lines of NSL-KDD and CIDDS-001 flow files. The number of fields says which a line is."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coprime_ledger.errors import BadInput
from coprime_ml.papers.fuzzy import Flows
from coprime_node.disk import Location
from coprime_node.intake.sheets import MAX_BYTES, SEPARATORS

NSL_KDD, CIDDS = "NSL-KDD", "CIDDS-001"
# A log has no label, nor any of the columns that follow it. A spreadsheet may add some.
KINDS = dict.fromkeys(range(41, 48), NSL_KDD) | dict.fromkeys(range(12, 21), CIDDS)
CIDDS_CLASSES = {"normal": False, "attacker": True, "victim": True, "suspicious": True}
CIDDS_COLUMNS = "duration,proto,src ip addr,src pt,dst ip addr,dst pt,packets,bytes,flows,flags,tos"
MULTIPLES = {"k": 1e3, "m": 1e6, "g": 1e9}
TCP_FLAGS = "uaprsf"
MAX_TITLE_LINES, MAX_NUMBER = 10, 1e30


@dataclass(frozen=True, slots=True)
class Flow:
    line: int
    kind: str
    numbers: tuple[float, ...]
    words: tuple[str, ...]
    summary: str
    attack: bool | None
    """None where the line does not say."""


def read(file: Location) -> list[Flow]:
    if not (path := Path(file)).is_file():
        raise BadInput(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MiB.", hint="Split it.")
    flows: list[Flow] = []
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if flow := parse(line, number, flows[0].kind if flows else ""):
                    flows.append(flow)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text.", hint='Save it as "CSV UTF-8".') from None
    except ValueError as error:
        raise BadInput(f"{path}, line {number}: {error}") from None
    if not flows:
        raise BadInput(f"{path} has no {NSL_KDD} or {CIDDS} flows.")
    return flows


def parse(line: str, number: int, kind: str) -> Flow | None:
    """None for an empty line, a header, or a title while the file's `kind` is not yet known."""
    try:
        cells = next(csv.reader([line], delimiter=max(SEPARATORS, key=line.count)), [])
    except csv.Error as error:
        raise ValueError(f"{error}.") from None
    cells = [cell.strip().lower() for cell in cells]
    filled, found = sum(map(bool, cells)), KINDS.get(len(cells))
    if not filled or (not kind and filled < min(KINDS) and number <= MAX_TITLE_LINES):
        return None
    if not found or found != (kind or found):
        wanted = kind or f"{NSL_KDD} or {CIDDS}"
        raise ValueError(f"It has {len(cells)} fields, so it is no {wanted} flow.")
    if "duration" in cells[:12]:
        if found == CIDDS and ",".join(cells[1:12]) != CIDDS_COLUMNS:
            raise ValueError(f"After the date, the columns must be {CIDDS_COLUMNS}.")
        return None
    return (_nsl_kdd if found == NSL_KDD else _cidds)(cells, number)


def arrays(flows: Sequence[Flow]) -> Flows:
    numbers = np.array([flow.numbers for flow in flows], np.float32)
    return Flows(numbers, np.array([flow.words for flow in flows], "U32"))


def _nsl_kdd(cells: list[str], line: int) -> Flow:
    numbers, label = tuple(_numbers([cells[0], *cells[4:41]])), "".join(cells[41:42]).rstrip(".")
    summary = f"{' '.join(cells[1:4])}, {cells[4]} bytes out and {cells[5]} back"
    attack = label != "normal" if label else None
    return Flow(line, NSL_KDD, numbers, tuple(cells[1:4]), summary, attack)


def _cidds(cells: list[str], line: int) -> Flow:
    """The time and the addresses are no inputs: they would give the test bed's attackers away."""
    when, duration, protocol, source, out, target, into, packets, size, _, flags, tos = cells[:12]
    if (label := "".join(cells[12:13])) not in ("", "unknown", *CIDDS_CLASSES):
        raise ValueError(f"The class {label!r} is none of {', '.join(CIDDS_CLASSES)} and unknown.")
    # nfdump writes the flags as a number when one of the two congestion bits is set.
    if flags.startswith("0x"):
        bits = int(flags, 16)
        flags = "".join(flag for at, flag in enumerate(TCP_FLAGS) if bits >> 5 - at & 1)
    values = tuple(_numbers([out, into, duration, packets, size, tos]))
    numbers = *values, values[4] / max(values[3], 1), *(float(flag in flags) for flag in TCP_FLAGS)
    summary = f"{when} {protocol} {source}:{out} to {target}:{into}, {size} bytes"
    service = f"{min(values[:2]):g}"
    return Flow(line, CIDDS, numbers, (protocol, service), summary, CIDDS_CLASSES.get(label))


def _numbers(cells: Iterable[str]) -> Iterator[float]:
    for cell in cells:
        try:
            multiple = MULTIPLES.get(cell[-1:])
            value = float(cell[:-1]) * multiple if multiple else float(cell)
        except ValueError:
            value = math.nan
        if not 0 <= value < MAX_NUMBER:
            raise ValueError(f"{cell[:40]!r} is not a count or a size, such as 12, 0.5 or 1.2 M.")
        yield value

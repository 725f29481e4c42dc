"""How much of a dataset its holders can really produce, and getting back the rest."""

from contextlib import suppress
from dataclasses import dataclass

from coprime._waiting import Advance, wait
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import Refused, Reverted, Unavailable
from coprime_ledger.state import State
from coprime_node.archive import durability
from coprime_node.node import Node
from coprime_node.parallel import Progress


@dataclass(frozen=True)
class Holder:
    name: str
    active: bool
    intact: int
    """How many of its shares were fetched, with the right hash."""


@dataclass(frozen=True)
class Health:
    dataset: str
    version: int
    threshold: int
    segments: int
    holders: tuple[Holder, ...]
    margin: int
    """How many more holders the worst segment could lose. Below 0, it cannot be read."""
    healthy: bool


def check(node: Node, dataset: ledger.Dataset, progress: Progress) -> Health:
    state, version = node.state, dataset.version
    found = dict(zip(version.holders, durability.survey(node, dataset, progress), strict=True))
    counted = [produced for holder, produced in found.items() if state.is_active(holder)]
    fewest = min(map(sum, zip(*counted, strict=True)), default=0)
    holders = tuple(Holder(state.names([h]), state.is_active(h), sum(found[h])) for h in found)
    segments, margin = len(found[version.holders[0]]), fewest - version.threshold
    whole = fewest == len(holders)
    return Health(
        dataset.id.hex(), dataset.number, version.threshold, segments, holders, margin, whole
    )


def repair(
    node: Node, advance: Advance, dataset: ledger.Dataset, replace: set[str], progress: Progress
) -> Health:
    if node.me not in (dataset.owner, *dataset.version.holders):
        raise Refused("Only a dataset's owner or one of its holders can have it repaired.")
    if not (leaving := set(map(node.state.account, replace))) <= set(dataset.version.holders):
        raise Refused(f"The holders are {node.state.names(dataset.version.holders)}.")
    if (found := check(node, dataset, progress)).healthy and not leaving:
        return found
    if found.margin < -sum(not holder.active and holder.intact > 0 for holder in found.holders):
        short = ", ".join(holder.name for holder in found.holders if holder.intact < found.segments)
        raise Unavailable(
            f"Too few shares are left to rebuild those of {short}.",
            hint="Bring one of those holders back, or add the source folder as a new dataset.",
        )
    leaving |= {holder for holder in dataset.version.holders if holder in node.state.suspended}
    if len(leaving) > len(spares := durability.spares(node.state, dataset)):
        raise Refused(
            f"Too few other hospitals or trustees could replace {node.state.names(leaving)}.",
            hint="Admit another member first.",
        )
    for account, holder in zip(dataset.version.holders, found.holders, strict=True):
        if account in leaving:
            # Another member's daemon takes a suspended holder's seat too, without being asked.
            with suppress(*[] if holder.active else [Reverted]):
                node.ledger.datasets.replace_holder(
                    dataset.id, dataset.number, account, spares.pop(0)
                )
        elif holder.intact < found.segments:
            durability.report_loss(node, dataset, account)

    def pending(state: State) -> str:
        now = state.dataset(dataset.id, dataset.number)
        awaited = state.names(
            [*now.owed, *(h for h in now.version.holders if h in state.suspended)]
        )
        return awaited and f"The repair needs {awaited}, or else a replacement with --replace."

    wait(node, advance, pending, dataset.id)
    return check(node, node.state.dataset(dataset.id, dataset.number), progress)

"""One self-contained HTML page of everything that the trail says, for a compliance officer."""

import base64
import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from coprime.audit.log import entries
from coprime.audit.narration import Narrator, privacy
from coprime.audit.verify import Verdict, examine
from coprime_ledger.events import Event
from coprime_ledger.ledger import Ledger
from coprime_ledger.state import State
from coprime_ledger.terms import Purpose, moment, short, spelled
from coprime_ml.privacy import epsilon_of
from coprime_node.disk import Location, write_atomically

PAGE = files("coprime.audit") / "page"


def report(
    source: Ledger | Location,
    path: Location,
    *,
    fingerprint: str | None = None,
    names: Mapping[str, str] | None = None,
) -> Verdict:
    """Write the page, which begins with the verdict that is returned."""
    found = examine(source, fingerprint)
    state, narrator = found.state, Narrator(found.state, names or {})
    history: dict[tuple[str, bytes], list[Event]] = defaultdict(list)
    for event in found.events:
        history[event.kind, event.subject].append(event)
    script = (PAGE / "search.js").read_text()
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "short": short,
        "spelled": spelled,
        "privacy": privacy,
        "epsilon": lambda rho: f"{epsilon_of(rho):.2f}",
        "purpose": lambda code: spelled(Purpose(code)),
        "day": lambda time: moment(time)[:10],
        "member": lambda account: state.names([account]),
        "members": state.names,
        "dataset": narrator.dataset,
        "words": lambda id_: narrator.names.get(id_.hex(), ""),
    }
    page = environment.from_string((PAGE / "report.html").read_text(encoding="utf-8")).render(
        verdict=found.verdict,
        fingerprint=found.fingerprint,
        state=state,
        now=time.time(),
        history=history,
        budgets=_budgets(state),
        timeline=reversed([entry for entry, *_ in entries(found, narrator)]),
        style=(PAGE / "report.css").read_text(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_atomically(Path(path), page.encode(errors="replace"), 0o644)
    return found.verdict


def _budgets(state: State) -> dict[bytes, Counter[str]]:
    """What each dataset's owner has charged for it. Each patient's own account stays at home."""
    budgets = {id_: Counter[str]() for id_ in state.latest}
    resting = {(s.owner, study) for s in state.standings.values() for study in s.studies}
    for standing in state.standings.values():
        for seal in standing.allowance.seals:
            budgets[state.seals[seal].dataset].update(rho=standing.allowance.reserve, standing=1)
    for study in state.studies.values():
        for position in study.approved:
            charged = (study.owners[position], study.id) not in resting
            budget = budgets[study.terms.datasets[position]]
            budget.update({"exact" if study.terms.exact else "private": 1})
            budget["rho"] += study.terms.rho * charged
    return budgets

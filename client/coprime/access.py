"""`member.access`: ask for another hospital's files, decide on such requests, and fetch."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from coprime._arguments import checked, chosen, signoff
from coprime._catalogue import Catalogue, Reference, by_class
from coprime._export import write_folder
from coprime._ids import one_of
from coprime._waiting import Advance, wait
from coprime_ledger import subjects as ledger
from coprime_ledger.errors import BadInput, CoprimeError, Refused
from coprime_ledger.state import State
from coprime_ledger.terms import DAY, Purpose, moment, short, spelled
from coprime_node.access import fetching, granting
from coprime_node.access.terms import Wish, read_wish, require_in_force
from coprime_node.archive.manifest import Entry, read_manifest
from coprime_node.disk import Location, require_unused
from coprime_node.intake.labels import class_name
from coprime_node.node import Node
from coprime_node.parallel import Progress, silent

DEFAULT_DAYS, MAX_DAYS = 30, 3660


@dataclass(frozen=True)
class Request:
    """A request, and what has become of it."""

    id: str
    status: str
    """requested, granted, expired, refused, revoked or cancelled."""
    grantee: str
    owner: str
    dataset: str
    purpose: str
    reason: str
    classes: tuple[str, ...]
    patients: int | None
    """These two are what was asked for, where that is not everything."""
    price: str
    expires: str
    releases: int
    outdated: bool
    """Whether a patient of the dataset has been erased since the last fetch."""


@dataclass(frozen=True)
class Scope:
    """What a grant covers, or would. Only the owner knows it."""

    files: int
    patients: int
    classes: Mapping[str, int]
    unreviewed: int
    """Files that stay out until a steward releases them."""


class Access:
    def __init__(self, node: Node, advance: Advance) -> None:
        self._node, self._advance, self._catalogue = node, advance, Catalogue(node)

    def request(
        self,
        dataset: Reference,
        *,
        purpose: str,
        reason: str = "",
        classes: Sequence[str] = (),
        patients: int | None = None,
    ) -> Request:
        """Ask for a dataset's files, at its present price. Every member can read the reason."""
        node, found = self._node, self._catalogue.find(dataset)
        node.require_active()
        if found.owner == node.me:
            raise BadInput("The dataset is this hospital's own.", hint="Use `dataset get`.")
        with checked():
            wish = Wish(reason=reason, classes=tuple(map(class_name, classes)), patients=patients)
        _require_classes(wish.classes, self._catalogue.labels([found]))
        return self.show(fetching.request(node, found.id, chosen(Purpose, purpose), wish).hex())

    def list(self) -> tuple[Request, ...]:
        """The requests that this member made, and those for its datasets."""
        grants, me = tuple(self._node.sync().grants.values()), self._node.me
        return tuple(
            self._describe(grant) for grant in grants if me in (grant.owner, grant.grantee)
        )

    def show(self, request: Request | str) -> Request:
        return self._describe(self._find(request))

    def scope(self, request: Request | str) -> Scope:
        """The files that were granted, or else those that were asked for."""
        if own := granting.own_grant(self._node, grant := self._own(request)):
            sources = set(own.sources)
            return _scope([entry for entry in self._entries(grant) if entry.source in sources])
        return _scope(self._chosen(grant, (), None, ()))

    def grant(
        self,
        request: Request | str,
        *,
        days: float = DEFAULT_DAYS,
        classes: Sequence[str] = (),
        patients: int | None = None,
        files: Sequence[str] = (),
        steward: str | None = None,
        ethics: str = "",
    ) -> Request:
        """Grant what was asked for, or less: some classes, a number of patients, or some files."""
        node, grant = self._node, self._own(request)
        if not 0 < days <= MAX_DAYS or (patients is not None and patients < 1):
            raise BadInput(f"A grant is for one patient or more, and for up to {MAX_DAYS} days.")
        if grant.stage != "requested":
            raise Refused(f"Request {short(grant.id)} is already {grant.status(time.time())}.")
        entries = self._chosen(grant, classes, patients, files)
        if not (cleared := [entry for entry in entries if entry.cleared]):
            hint = "Release them with `coprime dataset review`." if entries else ""
            raise Refused(f"No file can be granted: {len(entries):,} await a review.", hint=hint)
        granting.give(node, grant, cleared, int(time.time() + days * DAY), signoff(steward, ethics))

        def pending(state: State) -> str:
            return "The grant is not on the ledger yet." * (
                state.grants[grant.id].stage == "requested"
            )

        wait(node, self._advance, pending, grant.id)
        return self.show(request)

    def refuse(self, request: Request | str) -> Request:
        self._node.ledger.access.refuse(self._own(request).id)
        return self.show(request)

    def revoke(self, request: Request | str) -> Request:
        """Stop further releases. What has been fetched cannot be recalled."""
        self._node.ledger.access.revoke(self._own(request).id)
        return self.show(request)

    def fetch(self, request: Request | str, out: Location, *, progress: Progress = silent) -> int:
        """Write the granted files and their labels into a new folder, and count them."""
        node, id_ = self._node, self._find(request).id
        require_unused(Path(out))
        with node.home.lock("fetch"):
            node.require_active()
            if (grant := node.state.grants[id_]).grantee != node.me:
                raise Refused(f"Request {short(id_)} is {node.state.names([grant.grantee])}'s.")
            at, owner = fetching.ask(node, grant) - 1, node.state.names([grant.owner])

            def pending(state: State) -> str:
                require_in_force(found := state.grants[id_], time.time())
                released = any(release.envelope for release in found.releases[at:])
                return "" if released else f"The keys need a release from {owner}'s daemon."

            wait(node, self._advance, pending, id_)
            release = (grant := node.state.grants[id_]).releases[at]
            count = write_folder(Path(out), fetching.files(node, grant, release), progress)
            fetching.finish(node, grant, release)
        return count

    def _find(self, request: Request | str) -> ledger.Grant:
        grants = self._node.sync().grants
        typed = request if isinstance(request, str) else request.id
        return grants[one_of(grants, typed, "request")]

    def _own(self, request: Request | str) -> ledger.Grant:
        if (grant := self._find(request)).owner != self._node.me:
            owner = self._node.state.names([grant.owner])
            raise Refused(f"Request {short(grant.id)} is for {owner} to decide.")
        return grant

    def _entries(self, grant: ledger.Grant) -> Sequence[Entry]:
        return read_manifest(self._node, self._node.state.dataset(grant.dataset)).entries

    def _chosen(
        self,
        grant: ledger.Grant,
        classes: Sequence[str],
        patients: int | None,
        files: Sequence[str],
    ) -> Sequence[Entry]:
        wish, entries = read_wish(self._node, grant), self._entries(grant)
        narrower = [class_name(name) for name in classes]
        _require_classes(
            narrower, wish.classes or sorted({entry.label for entry in entries} - {""})
        )
        if files:
            by_id = {id_: entry for entry in entries for id_ in (entry.source, entry.file)}
            entries = list({by_id[one_of(by_id, typed, "file")] for typed in files})
        limit = min(filter(None, (wish.patients, patients)), default=None)
        return granting.choose(grant, entries, narrower or wish.classes, limit)

    def _describe(self, grant: ledger.Grant) -> Request:
        state = self._node.state
        try:
            wish = read_wish(self._node, grant)
        except CoprimeError:
            wish = Wish(reason="(its document cannot be read)")
        return Request(
            id=grant.id.hex(),
            status=grant.status(time.time()),
            grantee=state.names([grant.grantee]),
            owner=state.names([grant.owner]),
            dataset=self._catalogue.full_name(state.dataset(grant.dataset)),
            purpose=spelled(Purpose(grant.purpose)),
            reason=wish.reason,
            classes=wish.classes,
            patients=wish.patients,
            price=str(grant.price),
            expires=moment(grant.expiry) if grant.expiry else "",
            releases=len(grant.released),
            outdated=any(state.is_retired(grant.dataset, r.version) for r in grant.released[-1:]),
        )


def _require_classes(wanted: Sequence[str], known: Sequence[str]) -> None:
    if strange := sorted(set(wanted) - set(known)):
        raise BadInput(
            f"There is no class {', '.join(strange)}.", hint=f"Choose from {', '.join(known)}."
        )


def _scope(entries: Sequence[Entry]) -> Scope:
    cleared = [entry for entry in entries if entry.cleared]
    patients = len({entry.patient for entry in cleared})
    return Scope(len(cleared), patients, by_class(cleared), len(entries) - len(cleared))

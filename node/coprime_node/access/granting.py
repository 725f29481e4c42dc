"""The owner's side of a grant: choose the files, and release their keys for each fetch."""

import time
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from coprime_ledger.errors import Refused
from coprime_ledger.subjects import Dataset, Grant, Release
from coprime_ledger.terms import short
from coprime_node.access.terms import Keys, Released, is_spent, release_context, require_in_force
from coprime_node.archive.files import file_key
from coprime_node.archive.holding import latest_version
from coprime_node.archive.manifest import Entry, read_manifest
from coprime_node.crypto import envelopes
from coprime_node.crypto.tags import Tag
from coprime_node.database import transaction
from coprime_node.flower.carrier import Pending
from coprime_node.node import Duty, Node
from coprime_node.records import Bytes32, Record
from coprime_node.signoff import Signoff
from coprime_node.staging import staging


class OwnGrant(Record):
    expiry: int
    sources: tuple[Bytes32, ...]


def choose(
    grant: Grant, entries: Sequence[Entry], classes: Collection[str], patients: int | None
) -> list[Entry]:
    """The files of these classes, of that many patients taken by lot."""
    entries = [entry for entry in entries if not classes or entry.label in classes]
    able = {entry.patient for entry in entries if entry.cleared}
    if patients is None or patients >= len(able):
        return entries
    drawn = set(sorted(able, key=partial(Tag.LOT.hash, grant.id))[:patients])
    return [entry for entry in entries if entry.patient in drawn]


def give(node: Node, grant: Grant, entries: Sequence[Entry], expiry: int, signoff: Signoff) -> None:
    """Record the decision. The daemon then tells the ledger."""
    patients = {entry.patient for entry in entries}
    own = OwnGrant(expiry=expiry, sources=tuple(entry.source for entry in entries))
    with transaction(node.database):
        if (earlier := own_grant(node, grant)) and time.time() < earlier.expiry:
            raise Refused(f"Request {short(grant.id)} has already been granted.")
        node.database.execute("REPLACE INTO grants VALUES (?, ?)", [grant.id, own.to_bytes()])
        node.database.execute("DELETE FROM disclosures WHERE subject = ?", [grant.id])
        rows = ((grant.id, patient) for patient in patients)
        node.database.executemany("INSERT INTO disclosures VALUES (?, ?)", rows)
        signoff.store(node, grant.id, patients)


def own_grant(node: Node, grant: Grant) -> OwnGrant | None:
    row = node.database.execute("SELECT record FROM grants WHERE id = ?", [grant.id]).fetchone()
    return OwnGrant.from_bytes(row[0], "A grant's record") if row else None


def duties(node: Node) -> Iterator[Duty]:
    now, claimed = time.time(), node.claims.subjects()
    for grant in (grant for grant in node.state.grants.values() if grant.owner == node.me):
        if grant.stage == "requested":
            # A researcher's laptop is often off by the time that a steward reads its request.
            if not claimed.get(grant.document):
                yield Duty(grant.id, "keep a request", partial(node.documents.pin, grant.document))
            if (own := own_grant(node, grant)) and now < own.expiry:
                yield Duty(grant.id, "give the grant", partial(_record, node, grant, own))
        elif grant.status(now) == "granted":
            for last in (last for last in grant.releases[-1:] if not last.envelope):
                yield Duty(grant.id, "release the keys", partial(_release, node, grant.id, last))


def deletions(node: Node) -> Iterator[Duty]:
    now, claimed = time.time(), node.claims.subjects()
    for grant in (grant for grant in node.state.grants.values() if grant.owner == node.me):
        for release in grant.releases:
            key = release_context(grant, release.number)
            if key in claimed and is_spent(node.state, grant, release, now):
                yield Duty(grant.id, "delete an envelope", partial(node.claims.release, key))


def _current(node: Node, grant: Grant) -> Dataset:
    """A steward's latest masks and drops must be in what is released, so wait for them."""
    dataset, own = node.state.dataset(grant.dataset), latest_version(node, grant.dataset)
    if (own and own.number > dataset.number) or node.state.is_retired(dataset.id, dataset.number):
        raise Pending
    return dataset


def _record(node: Node, grant: Grant, own: OwnGrant) -> None:
    signoff = Signoff.find(node, grant.id)
    assert signoff
    node.ledger.access.grant(grant.id, _current(node, grant).number, own.expiry, signoff.commitment)


def _release(node: Node, id_: bytes, release: Release) -> None:
    # An erasure takes this lock too, so it cannot fall between reading a key and sending it.
    with staging(node, "release") as staged:
        require_in_force(grant := node.sync().grants[id_], time.time())
        if (own := own_grant(node, grant)) is None:
            raise Refused(
                "The list of its files was lost when this home was restored.",
                hint="Revoke it, and grant a new request.",
            )
        context, dataset = release_context(grant, release.number), _current(node, grant)
        to = envelopes.offered_key(release.offer, node.signer_of(grant.grantee), context)
        granted = set(own.sources)
        files = tuple(
            Released(e.file, e.patient, e.label, e.split, e.extent, file_key(node, dataset.id, e))
            for e in read_manifest(node, dataset).entries
            if e.source in granted and e.cleared
        )
        payload, signer = Keys(files=files).to_bytes(), node.identity.signer
        envelope = staged.put_blob(envelopes.wrap(payload, to, signer, context))
        staged.keep(context)
        node.ledger.access.release(id_, release.number, dataset.number, envelope)

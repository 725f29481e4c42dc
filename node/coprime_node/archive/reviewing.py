"""A steward's decision on files: release them, mask them, or drop them."""

from coprime_ledger.errors import BadInput, Refused
from coprime_ledger.terms import short
from coprime_node.archive.adding import Added
from coprime_node.archive.draft import drafting
from coprime_node.archive.files import patient_key, restore
from coprime_node.archive.manifest import Review
from coprime_node.crypto.tags import Tag
from coprime_node.intake import images
from coprime_node.node import Node
from coprime_node.parallel import Progress


def decide(node: Node, name: str, review: Review, progress: Progress) -> Added:
    """Make a version with this decision on its record."""
    with drafting(node, name) as draft:
        if not draft.previous or not set(review.sources) <= draft.entries.keys():
            raise Refused("The dataset has changed since those files were listed.")
        if review.action == "mask":
            # The earlier version's entries, since a change of holders moves the draft's.
            wanted = set(review.sources)
            stored = (entry for entry in draft.before.entries if entry.source in wanted)
            for entry, data in restore(node, draft.previous, stored):
                try:
                    masked = images.mask(data, review.boxes)
                except BadInput as error:
                    raise BadInput(
                        f"File {short(entry.source)} cannot be masked. {error}"
                    ) from None
                file = Tag.FILE_ID.derive(
                    patient_key(node, entry.patient), entry.file, str(review.boxes)
                )
                extent = draft.write(entry.patient, file, masked)
                draft.entries[entry.source] = entry._replace(file=file, extent=extent)
                progress(1)
        for source in review.sources:
            entry = draft.entries.pop(source)
            if review.action != "drop":
                draft.entries[source] = entry._replace(hold="", cleared=True)
        draft.reviews.append(review)
        return Added(draft.dataset, draft.commit(), 0, ())

"""The consortium's rules, checked afresh against each event.

The contracts enforce the same rules. Checking them again means that an auditor need not trust
whoever deployed those contracts.
"""

from coprime_ledger.contract import WRITERS
from coprime_ledger.events import FOUNDING_EVENTS, Event
from coprime_ledger.state import State
from coprime_ledger.subjects import Grant, Study
from coprime_ledger.terms import (
    CUSTODIANS,
    RECEIPT_GRACE_SECONDS,
    Consortium,
    Price,
    Purpose,
    Terms,
    study_id,
)


def broken_rule(consortium: Consortium, state: State, event: Event) -> str:
    """Say which rule an event breaks, given the state before it. Empty if it breaks none."""
    if event.number <= FOUNDING_EVENTS:
        return ""
    actor, subject = event.actor, event.subject
    if not (
        state.is_active(actor) or (event.kind.startswith("Erasure") and actor in state.members)
    ):
        return "only active members act"
    match event.kind, event.fields():
        case "MotionProposed" | "VoteCast", _:
            rules = {"only hospitals and trustees vote": actor in state.voters}
        case "MotionCarried", (number,):
            motion, voters = state.motions[number], set(state.voters)
            rules = {
                "a motion needs a majority": 2 * len(motion.votes & voters) > len(voters),
                "a motion is carried once": not motion.carried,
            }
        case "ContactAnnounced", _:
            rules = {}
        case "DatasetWithdrawn" | "PriceSet", _:
            owner = state.datasets[subject, 1].owner
            rules = {"only its owner withdraws or prices a dataset": owner == actor}
        case "LossReported", (number, holder):
            held = state.datasets[subject, number]
            rules = {
                "only its owner or a holder challenges a holder": holder in held.version.holders
                and actor in (held.owner, *held.version.holders)
            }
        case "HolderReplaced", (number, holder, successor):
            held = state.datasets[subject, number]
            late = event.time > held.owed.get(holder, event.time) + RECEIPT_GRACE_SECONDS
            vacant = successor == actor and (late or holder in state.suspended)
            rules = {
                "only the owner replaces a holder in good standing": vacant or held.owner == actor,
                "a member holds one share of a segment": successor not in held.version.holders,
            }
        case "ErasureNoticed", (datasets, versions):
            owners = {state.datasets[key].owner for key in zip(datasets, versions, strict=True)}
            rules = {
                "only its owner erases from a dataset": owners <= {actor},
                "an erasure is noticed once": subject not in state.erasures,
            }
        case "ErasureAcknowledged", ():
            rules = {
                "a member acknowledges once": actor not in state.erasures[subject].acknowledged
            }
        case "CustodyLost", ():
            rules = {"only a custodian loses custody": actor in state.seals[subject].custodians}
        case "AccessRequested", (dataset, purpose, _, price):
            rules = {
                "a request is made once": subject not in state.grants,
                "a request has a known purpose": purpose in list(Purpose),
                "a request takes the dataset's price": price == state.prices.get(dataset, Price()),
            }
        case kind, _ if kind.startswith(("Access", "Release", "KeysReleased")):
            rules = _access_rules(state, state.grants[subject], event)
        case "StandingGiven", ((seals, *_),):
            owners = {state.seals[seal].owner for seal in seals}
            rules = {
                "a standing approval is of its giver's seals": owners == {actor},
                "a standing approval is given once": subject not in state.standings,
            }
        case "StandingRevoked", ():
            rules = {"only its giver revokes an approval": state.standings[subject].owner == actor}
        case "ReceiptGiven", (number,):
            rules = {"receipts come from holders": actor in state.datasets[subject, number].awaited}
        case "VersionRegistered", (number, *_):
            latest = state.latest.get(subject, 0)
            owner = state.datasets[subject, latest].owner if latest else actor
            rules = {"a dataset's owner adds its versions": (owner, number) == (actor, latest + 1)}
        case "SealRegistered", (dataset, number, _, custodians):
            rules = {
                "only its owner seals a dataset": state.datasets[dataset, number].owner == actor,
                "a seal has three different custodians": len(set(custodians)) == CUSTODIANS,
                "a seal is registered once": subject not in state.seals,
            }
        case "CustodyOffered" | "KeysDelivered" | "CustodyAccepted", _:
            rules = {"custody follows its turns": actor in state.seals[subject].awaited}
        case "StudyProposed", (fields,):
            chain, contract = consortium.chain_id, consortium.writers[WRITERS.index("Studies")]
            expected = study_id(chain, contract, actor, terms := Terms(*fields))
            rules = {
                "a study's id is the hash of its terms": subject == expected,
                "a withdrawn dataset enters no study": not state.withdrawn & set(terms.datasets),
                "an erased version enters no study": not any(
                    map(state.is_retired, terms.datasets, terms.versions)
                ),
                "a roster has three or more members": CUSTODIANS
                <= len(set(terms.roster))
                == len(terms.roster),
                "a study is proposed once": subject not in state.studies,
            }
        case _:
            rules = _study_rules(state, state.studies[subject], event)
    return next((rule for rule, kept in rules.items() if not kept), "")


def _access_rules(state: State, grant: Grant, event: Event) -> dict[str, bool]:
    by_owner = {"only a dataset's owner decides on its files": event.actor == grant.owner}
    match event.kind, event.fields():
        case "AccessGranted", (*_, price):
            return by_owner | {
                "only an open request is granted": grant.stage == "requested",
                "a grant records its request's price": price == grant.price,
            }
        case "KeysReleased", (number, version, _):
            return by_owner | {
                "a release needs a grant that is in force": grant.status(event.time) == "granted",
                "a release answers the grantee's last key": number == len(grant.releases)
                and not grant.releases[-1].envelope,
                "an erased version is not released": not state.is_retired(grant.dataset, version),
            }
        case "ReleaseAsked" | "ReleaseConfirmed", _:
            return {"only its grantee uses a grant": event.actor == grant.grantee}
    return by_owner


def _study_rules(state: State, study: Study, event: Event) -> dict[str, bool]:
    # The contract does not hear of a cancellation, so a step can still land just after one.
    rules = {"a study that has ended stays ended": study.status in ("open", "cancelled")}
    match event.kind, event.fields():
        case "StudyApproved", (position, seal_id, _):
            terms, seal = study.terms, state.seals.get(seal_id)
            wanted = terms.datasets[position], terms.versions[position], terms.roster
            sealed = seal and (seal.dataset, seal.number, seal.custodians)
            return rules | {
                "only its owner approves a dataset's use": study.owners[position] == event.actor,
                "the seal is the study's": terms.federated or sealed == wanted,
            }
        case "StandingUsed", (standing_id,):
            standing = state.standings[standing_id]
            return rules | {
                "only a study's recipient uses a standing approval": study.recipient == event.actor,
                "a standing approval covers its studies": bool(state.covered(standing, study)),
                "a standing approval expires": event.time <= standing.allowance.expiry,
            }
        case "StudyRefused", _:
            return rules | {"only an owner refuses a study": event.actor in study.owners}
        case "StudyKeyOffered", (seat, *_):
            first = study.seats[seat] == event.actor and seat not in study.offers
            return rules | {"each seat's member offers one key": first}
        case "ReplyRecorded", (seat, _):
            return rules | {
                "a reply needs every owner's approval": not study.unapproved,
                "a cancelled study gets no reply": study.status == "open",
                "only the roster replies": study.terms.roster[seat] == event.actor,
                "each seat replies once": seat not in study.replies,
            }
        case "StudyCompleted", _:
            rules["a result needs every reply"] = len(study.replies) == len(study.terms.roster)
    return rules | {"only its recipient ends a study": study.recipient == event.actor}

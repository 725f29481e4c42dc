import pytest

from coprime_ledger.terms import Role, study_id
from tests.contracts.conftest import offer, refusal, word


def test_a_study_runs_from_proposal_to_commitment(world):
    study = world.keyed_study()
    for seat, custodian in enumerate(world.voters):
        assert refusal(world.r.studies.complete, study, word(), word()) == "StillAwaited"
        custodian.studies.record_reply(study, seat, word())
        assert refusal(custodian.studies.record_reply, study, seat, word()) == "AlreadyDone"
    assert refusal(world.a.studies.complete, study, word(), word()) == "WrongSeat"
    world.r.studies.complete(study, commitment := word(), word())
    ended = world.state().study(study)
    assert (ended.status, ended.commitment) == ("completed", commitment)
    assert refusal(world.r.studies.complete, study, word(), word()) == "NotOpen"


def test_bad_terms_are_refused(world):
    dataset, (a, b, _) = world.dataset(world.a), world.custodians
    for changes, error in [
        ({"datasets": (), "versions": ()}, "BadTerms"),
        ({"versions": (1, 1)}, "BadTerms"),
        ({"rho": 0}, "BadTerms"),
        ({"exact": True}, "BadTerms"),
        ({"purpose": 4}, "BadTerms"),
        ({"versions": (2,)}, "UnknownVersion"),
        ({"datasets": (dataset, dataset), "versions": (1, 1)}, "DatasetTwice"),
        ({"roster": (a, b, b)}, "BadRoster"),
        ({"roster": (a, b, world.r.me)}, "NotAVoter"),
        ({"roster": (a, b), "federated": True}, "BadRoster"),
    ]:
        assert refusal(world.propose, world.terms(dataset)._replace(**changes)) == error


def test_a_proposal_cannot_be_replayed_even_after_it_has_ended(world):
    study = world.propose(terms := world.terms(world.dataset(world.a)))
    assert refusal(world.propose, terms) == "StudyExists"
    world.a.studies.refuse(study, 0)
    assert refusal(world.propose, terms) == "StudyExists"


def test_an_id_covers_the_chain_the_contract_and_the_recipient(world):
    study = world.propose(terms := world.terms(world.dataset(world.a)))
    chain, contract = world.r.consortium.chain_id, world.r.studies.address
    assert list(world.state().studies) == [study]
    assert study not in {
        study_id(chain + 1, contract, world.r.me, terms),
        study_id(chain, world.r.datasets.address, world.r.me, terms),
        study_id(chain, contract, world.a.me, terms),
    }


def test_strangers_and_suspended_members_cannot_propose(world):
    terms = world.terms(world.dataset(world.a))
    world.suspend(world.r)
    assert refusal(world.r.studies.propose, terms) == "NotActive"
    assert refusal(world.stranger().studies.propose, terms) == "UnknownSender"


def test_only_its_owner_approves_a_dataset_once_and_with_its_own_seal(world):
    first, second = world.dataset(world.a), world.dataset(world.b)
    study, seal = world.propose(world.terms(first, second)), world.seal(world.a, first)
    approve = world.a.studies.approve
    for party in world.b, world.r:
        assert refusal(party.studies.approve, study, 0, seal, word()) == "NotAnOwner"
        assert refusal(party.studies.refuse, study, 0) == "NotAnOwner"
    assert refusal(approve, study, 2, seal, word()) == "NotAnOwner"
    assert refusal(approve, word(), 0, seal, word()) == "NotOpen"
    for wrong in world.seal(world.b, second), world.seal(world.a, first, world.custodians[::-1]):
        assert refusal(approve, study, 0, wrong, word()) == "WrongSeal"
    approve(study, 0, seal, word())
    assert refusal(approve, study, 0, seal, word()) == "AlreadyDone"
    assert refusal(world.a.studies.offer_key, study, 0, offer()) == "NotApproved"
    world.suspend(world.b)
    assert refusal(world.b.studies.approve, study, 1, seal, word()) == "NotActive"


def test_each_seat_offers_one_key_and_replies_wait_for_all_of_them(world):
    study = world.approved_study()
    assert refusal(world.b.studies.offer_key, study, 0, offer()) == "WrongSeat"
    assert refusal(world.r.studies.offer_key, study, 4, offer()) == "WrongSeat"
    world.a.studies.offer_key(study, 0, offer())
    assert refusal(world.a.studies.offer_key, study, 0, offer()) == "AlreadyDone"
    assert refusal(world.a.studies.record_reply, study, 0, word()) == "StillAwaited"
    assert refusal(world.b.studies.record_reply, study, 0, word()) == "WrongSeat"
    assert refusal(world.r.studies.record_reply, study, 3, word()) == "WrongSeat"


def test_an_owner_can_take_back_its_approval(world):
    study = world.keyed_study()
    world.a.studies.refuse(study, 0)
    assert refusal(world.b.studies.record_reply, study, 1, word()) == "NotOpen"


@pytest.mark.parametrize("party", ["a", "c", "r"])
def test_no_reply_is_recorded_once_a_party_is_suspended(world, party):
    study = world.keyed_study()
    world.suspend(getattr(world, party))
    assert refusal(world.b.studies.record_reply, study, 1, word()) == "NotActive"
    assert world.state().study(study).status == "cancelled"


def test_nor_once_an_owner_who_has_no_seat_is_suspended(world):
    owner = world.admit("d", Role.HOSPITAL)
    study = world.propose(world.terms(dataset := world.dataset(owner)))
    owner.studies.approve(study, 0, world.seal(owner, dataset), word())
    world.keyed(study)
    world.suspend(owner)
    assert refusal(world.b.studies.record_reply, study, 1, word()) == "NotActive"


def test_a_federated_study_has_every_owner_on_its_roster_and_needs_every_reply(world):
    owner = world.admit("d", Role.HOSPITAL)
    terms, roster = world.terms(world.dataset(owner)), (*world.voters, owner)
    assert refusal(world.propose, terms._replace(federated=True)) == "BadRoster"
    terms = terms._replace(roster=tuple(party.me for party in roster))
    assert refusal(world.propose, terms) == "BadRoster"
    study = world.propose(terms._replace(federated=True))
    assert refusal(world.r.studies.use_standing, study, word()) == "NotCovered"
    owner.studies.approve(study, 0, bytes(32), word())
    for seat, party in enumerate([*roster, world.r]):
        party.studies.offer_key(study, seat, offer())
    for seat, party in enumerate(roster):
        assert refusal(world.r.studies.complete, study, word(), word()) == "StillAwaited"
        party.studies.record_reply(study, seat, word())
    world.r.studies.complete(study, word(), word())
    assert world.state().study(study).status == "completed"


def test_only_the_recipient_aborts(world):
    study = world.approved_study()
    assert refusal(world.a.studies.abort, study, []) == "WrongSeat"
    world.r.studies.abort(study, [world.c.me])
    assert world.state().study(study).named == (world.c.me,)

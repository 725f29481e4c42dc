import pytest

from coprime_ledger.terms import DAY, Price, owned_id
from tests.contracts.conftest import offer, refusal, word


@pytest.fixture
def dataset(world):
    return world.dataset(world.a)


def requested(world, dataset):
    world.r.access.request(handle := word(), dataset, 0, word())
    return owned_id(world.r.me, handle)


def test_a_release_goes_by_turns_and_ends_with_the_grant(world, dataset, pass_days):
    a, r, id_ = world.a.access, world.r.access, requested(world, dataset)
    assert refusal(r.ask_release, id_, 1, offer()) == "NotGranted"
    assert refusal(world.b.access.grant, id_, 1, 1 << 40, word()) == "NotTheOwner"
    a.grant(id_, 1, world.state().time + DAY, word())
    assert refusal(a.refuse, id_) == "NotPending"
    assert refusal(a.release, id_, 1, 1, word()) == "ReleaseOutOfTurn"
    assert refusal(world.b.access.ask_release, id_, 1, offer()) == "NotTheGrantee"
    r.ask_release(id_, 1, offer())
    assert refusal(r.confirm_release, id_, 1) == "ReleaseOutOfTurn"
    a.release(id_, 1, 1, word())
    assert refusal(a.release, id_, 1, 1, word()) == "ReleaseOutOfTurn"
    r.ask_release(id_, 2, offer())
    pass_days(2)
    assert refusal(a.release, id_, 2, 1, word()) == "GrantExpired"


def test_only_the_owner_sets_a_price_and_a_request_needs_a_known_purpose(world, dataset):
    assert refusal(world.b.access.set_price, dataset, Price(1, b"EUR")) == "NotTheOwner"
    assert refusal(world.a.access.set_price, dataset, Price(1, b"<b>")) == "BadCurrency"
    assert refusal(world.r.access.request, word(), dataset, 4, word()) == "BadRequest"
    assert refusal(world.r.access.request, word(), word(), 0, word()) == "UnknownVersion"


def test_an_erasure_stops_the_replies_and_a_suspended_member_still_acknowledges_it(world):
    study = world.keyed_study()
    (dataset,) = world.state().latest
    assert refusal(world.a.datasets.notice_erasure, word(), {dataset: 2}) == "BadErasure"
    world.a.datasets.notice_erasure(handle := word(), {dataset: 1})
    assert refusal(world.b.studies.record_reply, study, 1, word()) == "Retired"
    world.suspend(world.c)
    world.c.datasets.acknowledge_erasure(id_ := owned_id(world.a.me, handle))
    assert refusal(world.c.datasets.acknowledge_erasure, id_) == "NothingToAcknowledge"
    assert world.state().erasures[id_].awaited == [world.a.me, world.b.me]


def test_a_lost_seal_stops_the_replies(world):
    study = world.keyed_study()
    (seal,) = world.state().seals
    assert refusal(world.r.datasets.lose_custody, seal) == "NotAVoter"
    world.c.datasets.lose_custody(seal)
    assert refusal(world.b.studies.record_reply, study, 1, word()) == "WrongSeal"
    assert world.state().studies[study].status == "cancelled"

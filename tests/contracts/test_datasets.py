from coprime_ledger.terms import owned_id
from tests.contracts.conftest import offer, refusal, word


def test_a_version_is_stored_once_every_holder_has_given_a_receipt(world):
    world.a.datasets.register(handle := word(), 1, version := world.version())
    dataset = owned_id(world.a.me, handle)
    assert world.state().dataset(dataset).version == version
    for done, holder in enumerate(world.voters):
        assert world.state().dataset(dataset).awaited == list(world.custodians[done:])
        holder.datasets.give_receipt(dataset, 1)
    assert not world.state().dataset(dataset).awaited


def test_only_active_hospitals_register(world):
    world.suspend(world.b)
    for party in world.b, world.c, world.r:
        assert refusal(party.datasets.register, word(), 1, world.version()) == "NotAHospital"
    assert refusal(world.dataset, world.stranger()) == "UnknownSender"


def test_a_withdrawn_dataset_gets_no_request_seal_study_or_reply(world):
    world.a.datasets.register(handle := word(), 1, world.version())
    study = world.propose(world.terms(dataset := owned_id(world.a.me, handle)))
    world.a.studies.approve(study, 0, world.seal(world.a, dataset), word())
    world.keyed(study)
    assert refusal(world.b.datasets.withdraw, dataset) == "NotTheOwner"
    world.a.datasets.withdraw(dataset)
    assert refusal(world.a.datasets.withdraw, dataset) == "Withdrawn"
    assert refusal(world.r.access.request, word(), dataset, 0, word()) == "Withdrawn"
    assert refusal(world.seal, world.a, dataset) == "Withdrawn"
    assert refusal(world.propose, world.terms(dataset)) == "Withdrawn"
    assert refusal(world.b.studies.record_reply, study, 1, word()) == "Withdrawn"
    assert world.state().study(study).status == "cancelled"


def test_versions_come_in_order_and_a_copied_handle_makes_another_dataset(world):
    register, handle = world.a.datasets.register, word()
    register(handle, 1, world.version())
    assert refusal(register, handle, 1, world.version()) == "NotTheNextVersion"
    assert refusal(register, handle, 3, world.version()) == "NotTheNextVersion"
    assert refusal(world.b.datasets.register, handle, 2, world.version()) == "NotTheNextVersion"
    world.b.datasets.register(handle, 1, world.version())
    assert world.state().dataset(owned_id(world.a.me, handle)).owner == world.a.me


def test_a_coding_needs_a_spare_share_and_different_voting_holders(world):
    a, b, _ = world.custodians
    for changes, error in [
        ({"threshold": 1}, "BadCoding"),
        ({"threshold": 3}, "BadCoding"),
        ({"indexes": (word(),)}, "BadCoding"),
        ({"holders": (a, b, a)}, "NamedTwice"),
        ({"holders": (a, b, world.r.me)}, "NotAVoter"),
    ]:
        assert refusal(world.a.datasets.register, word(), 1, world.version(**changes)) == error


def test_a_receipt_comes_once_from_an_active_holder(world):
    dataset = world.dataset(world.a)
    world.b.datasets.give_receipt(dataset, 1)
    assert refusal(world.b.datasets.give_receipt, dataset, 1) == "NoReceiptOwed"
    assert refusal(world.a.datasets.give_receipt, dataset, 2) == "NoReceiptOwed"
    assert refusal(world.r.datasets.give_receipt, dataset, 1) == "NotAVoter"
    world.suspend(world.c)
    assert refusal(world.c.datasets.give_receipt, dataset, 1) == "NotAVoter"


def test_one_member_cannot_keep_a_holder_checking_its_shares(world, pass_days):
    dataset = world.dataset(world.a)
    accusation = dataset, 1, world.c.me
    world.c.datasets.give_receipt(dataset, 1)

    def report(party):
        party.datasets.report_loss(*accusation)
        world.c.datasets.give_receipt(dataset, 1)

    for _ in range(12):
        report(world.b)
    assert refusal(world.b.datasets.report_loss, *accusation) == "ReportedTooOften"
    report(world.a)
    pass_days(2)
    report(world.b)
    assert world.c.me not in world.state().dataset(dataset).owed


def test_only_its_owner_seals_a_version_for_three_different_voters(world):
    dataset, handle, (a, b, c) = world.dataset(world.a), word(), world.custodians
    seal = world.a.datasets.register_seal
    assert refusal(world.seal, world.b, dataset) == "NotTheOwner"
    assert refusal(seal, handle, dataset, 2, word(), (a, b, c)) == "UnknownVersion"
    assert refusal(seal, handle, dataset, 0, word(), (a, b, c)) == "UnknownVersion"
    assert refusal(seal, handle, dataset, 1, word(), (a, b, a)) == "NamedTwice"
    assert refusal(seal, handle, dataset, 1, word(), (a, b, world.r.me)) == "NotAVoter"
    seal(handle, dataset, 1, word(), (a, b, c))
    assert refusal(seal, handle, dataset, 1, word(), (a, b, c)) == "SealExists"
    world.suspend(world.a)
    assert refusal(world.seal, world.a, dataset) == "NotAHospital"


def test_custody_goes_offer_delivery_acceptance_once_each(world):
    seal, envelopes = world.seal(world.a, world.dataset(world.a)), (word(), word(), word())
    outsider = world.admit("d", world.a.card.role)
    assert refusal(outsider.datasets.offer_key, seal, offer()) == "NotACustodian"
    for custodian in world.voters:
        assert refusal(world.a.datasets.deliver_keys, seal, envelopes) == "OutOfTurn"
        custodian.datasets.offer_key(seal, offer())
        assert refusal(custodian.datasets.offer_key, seal, offer()) == "OutOfTurn"
    assert refusal(world.b.datasets.accept_custody, seal) == "OutOfTurn"
    assert refusal(world.b.datasets.deliver_keys, seal, envelopes) == "NotTheOwner"
    world.a.datasets.deliver_keys(seal, envelopes)
    assert refusal(world.a.datasets.deliver_keys, seal, envelopes) == "OutOfTurn"
    assert refusal(outsider.datasets.accept_custody, seal) == "NotACustodian"
    world.b.datasets.accept_custody(seal)
    assert refusal(world.b.datasets.accept_custody, seal) == "OutOfTurn"
    world.suspend(world.c)
    assert refusal(world.c.datasets.accept_custody, seal) == "NotAVoter"
    assert world.state().seals[seal].awaited == [world.a.me, world.c.me]

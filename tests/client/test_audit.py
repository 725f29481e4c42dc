from dataclasses import replace

import pytest
from eth_abi import encode

from coprime import audit
from coprime_ledger.events import LAYOUTS, first_head


@pytest.fixture
def ledger(testnet, datasets):
    study = testnet.researcher.studies.propose(datasets[:2], features="pixels")
    for owner in testnet.hospitals[:2]:
        owner.studies.approve(study)
    testnet.researcher.studies.wait(study)
    return testnet.ledger


def outcomes(verdict):
    return {check.name: check.outcome for check in verdict.checks}


def history(ledger):
    return list(ledger.events(0, ledger.height()))


def relinked(ledger, events):
    """What contracts that kept no rules would have recorded."""
    head = first_head(ledger.consortium.chain_id, ledger.trail.address, ledger.consortium.writers)
    for number, event in enumerate(events, 1):
        head = replace(event, number=number).folded_into(head)
        yield replace(event, number=number, head=head)


def serve(ledger, events):
    ledger.events = lambda *_: iter(events)


def test_an_honest_trail_passes_and_identity_needs_the_fingerprint(testnet, ledger):
    verdict = audit.verify(ledger, testnet.fingerprint.upper())
    assert (verdict.ok, verdict.events) == (True, len(history(ledger)))
    assert set(outcomes(verdict).values()) == {"passed"}
    assert outcomes(audit.verify(ledger))["identity"] == "not checked"
    assert not audit.verify(ledger, "00" * 32).ok


def test_changed_dropped_reordered_or_cut_logs_fail_and_name_the_place(ledger):
    events = history(ledger)
    rewritten = list(relinked(ledger, [*events[:-1], replace(events[-1], data=bytes(32))]))
    for served, reason in [
        ([*events[:9], replace(events[9], time=1), *events[10:]], "Event 10 does not match"),
        (events[:9] + events[10:], "Event 10 is missing"),
        ([*events[:9], events[10], events[9], *events[11:]], "Event 10 is missing"),
        (events[:9], "end at event 9"),
        (rewritten, "another history"),
    ]:
        serve(ledger, served)
        verdict = audit.verify(ledger)
        assert (verdict.ok, outcomes(verdict)["rules"]) == (False, "not checked")
        assert reason in str(verdict)


def test_a_whole_trail_that_breaks_a_rule_fails(ledger, nodes):
    events = history(ledger)

    def changed(kind, change):
        last = max(at for at, event in enumerate(events) if event.kind == kind)
        return [*events[:last], *change(events[last]), *events[last + 1 :]]

    def by_researcher(event):
        return [replace(event, actor=nodes["researcher"].me)]

    def more_noise(event):
        terms = list(event.fields()[0])
        terms[2] = 1
        return [replace(event, data=encode(LAYOUTS[event.kind], [terms]))]

    for kind, change, rule in [
        ("VoteCast", lambda event: [], "needs a majority"),
        ("StudyApproved", lambda event: [], "every owner's approval"),
        ("ReplyRecorded", lambda event: [], "all three replies"),
        ("ReplyRecorded", lambda event: [event, event], "replies once"),
        ("StudyApproved", by_researcher, "only its owner approves"),
        ("ReceiptGiven", by_researcher, "come from holders"),
        ("SealRegistered", by_researcher, "only its owner seals"),
        ("StudyProposed", more_noise, "hash of its terms"),
        ("StudyProposed", lambda event: [], "something that exists"),
    ]:
        forged = list(relinked(ledger, changed(kind, change)))
        serve(ledger, forged)
        ledger.trail.tip = lambda _, forged=forged: (len(forged), forged[-1].head)
        verdict = audit.verify(ledger)
        assert (outcomes(verdict)["trail"], outcomes(verdict)["rules"]) == ("passed", "failed")
        assert rule in str(verdict)


def test_other_code_behind_an_address_fails(testnet):
    ledger = testnet.ledger
    members, datasets, _ = ledger.consortium.writers
    ledger.consortium = replace(ledger.consortium, writers=(members, datasets, datasets))
    assert "Other code runs as Studies" in str(audit.verify(ledger))

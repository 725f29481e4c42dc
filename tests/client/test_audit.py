import csv
import io
import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from eth_abi import encode
from playwright.sync_api import sync_playwright

import coprime
from coprime import BadInput, CoprimeError, audit
from coprime_ledger.events import LAYOUTS, first_head
from coprime_ledger.terms import DAY, Role

HOSTILE = "=1+1</title><script>document.title='run'</script><img src=x onerror=alert(1)>"
PATIENT = "PHANTOM-00003"


@pytest.fixture(scope="module")
def past(tmp_path_factory, scans):
    """A consortium that has done a little of everything."""
    root = tmp_path_factory.mktemp("past")
    with coprime.Testnet.create(root / "net") as testnet:
        (first, second, _), reader = testnet.hospitals, testnet.researcher
        parts = [
            scans.select(dict.fromkeys(sorted(scans.patients)[n : n + 12], "train"))
            for n in (0, 12)
        ]
        heads = first.datasets.add(parts[0], "heads").dataset
        hostile = second.datasets.add(parts[1], HOSTILE).dataset
        second.standing.add([hostile], recipients=["researcher"], features="pixels")
        study = reader.studies.propose([heads, hostile], title=HOSTILE, features="pixels")
        first.studies.approve(study, steward="Data office", ethics="REC 27/001")
        reader.studies.wait(study)
        grant = reader.access.request(heads, purpose="research", reason=HOSTILE)
        first.access.grant(grant, steward="Imaging office")
        reader.access.fetch(grant, root / "fetched")
        first.patients.erase("PHANTOM-00005")
        testnet._embedded.admit("-1-1", Role.RESEARCHER)
        testnet.settle()
        audit.export(testnet.ledger, root / "bundle.json")
        yield SimpleNamespace(
            testnet=testnet, study=study, grant=grant, heads=heads, bundle=root / "bundle.json"
        )


@pytest.fixture
def testnet(past):
    return past.testnet


@pytest.fixture
def ledger(testnet):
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
    assert {name for name, found in outcomes(verdict).items() if found != "passed"} == {"shares"}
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
        ("AccessGranted", lambda event: [], "a grant that is in force"),
        (
            "KeysReleased",
            lambda e: [replace(e, time=e.time + 31 * DAY)],
            "a grant that is in force",
        ),
        ("KeysReleased", by_researcher, "only a dataset's owner decides"),
        ("ErasureNoticed", by_researcher, "only its owner erases"),
        ("StudyApproved", lambda event: [], "every owner's approval"),
        ("ReplyRecorded", lambda event: [], "needs every reply"),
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
    members, datasets, _, access = ledger.consortium.writers
    ledger.consortium = replace(ledger.consortium, writers=(members, datasets, datasets, access))
    assert "Other code runs as Studies" in str(audit.verify(ledger))


def test_a_bundle_verifies_offline_and_says_what_it_could_not_reach(past, testnet, ledger):
    verdict = audit.verify(past.bundle, testnet.fingerprint)
    assert (verdict.ok, verdict.events) == (True, len(history(ledger)))
    unreached = {name for name, found in outcomes(verdict).items() if found == "not checked"}
    assert unreached == {"contracts", "shares"}
    assert outcomes(audit.verify(past.bundle))["identity"] == "not checked"
    assert not audit.verify(past.bundle, "00" * 32).ok
    assert outcomes(audit.verify(past.bundle, verdict.head))["identity"] == "passed"


def test_a_changed_bundle_fails_and_names_the_place(past, ledger, tmp_path):
    bundle, events = json.loads(past.bundle.read_text()), history(ledger)
    count, listed = len(events), bundle["events"]

    def forged(events):
        """With the hashes made to fit, as someone who knows the format would."""
        rows = [
            {
                name: v.hex() if isinstance(v, bytes) else v
                for name, v in vars(e).items()
                if name != "block"
            }
            for e in relinked(ledger, events)
        ]
        return {"events": rows, "count": len(rows), "head": rows[-1]["head"]}

    changes = [
        ({"events": listed[:9] + listed[10:]}, "Event 10 is missing"),
        ({"events": [*listed[:9], listed[10], listed[9], *listed[11:]]}, "Event 10 is missing"),
        ({"events": listed[:30]}, f"end at event 30 of {count}"),
        ({"events": []}, f"end at event 0 of {count}"),
        (forged(events[:30]), f"end at event 30, but hospital-1 signed {count}"),
        (forged([*events[:9], replace(events[9], time=1), *events[10:]]), "not those that"),
        (forged([*events, events[3]]), f"signed the events from {count + 1} on"),
        (forged(events[:30]) | {"checkpoints": []}, "No majority"),
        ({"checkpoints": bundle["checkpoints"][:1] * 3}, "No majority"),
        ({"chain_id": 1}, "Event 1 does not match"),
    ]
    other = {
        "kind": "VoteCast",
        "subject": "00" * 32,
        "actor": bundle["trail"],
        "time": 1,
        "data": "00",
        "head": "00" * 32,
    }
    for name, value in other.items():
        changed = [*listed[:19], listed[19] | {name: value}, *listed[20:]]
        changes.append(({"events": changed}, "Event 20 does not match"))
    for change, place in changes:
        (path := tmp_path / "changed.json").write_text(json.dumps(bundle | change))
        verdict = audit.verify(path)
        assert (outcomes(verdict)["trail"], place in str(verdict)) == ("failed", True), place
        assert "passed" not in (outcomes(verdict)["rules"], outcomes(verdict)["erasures"])
        with pytest.raises(CoprimeError, match=place):
            audit.log(path)
        assert not audit.report(path, tmp_path / "report.html").ok
    path.write_bytes(past.bundle.read_bytes()[:5000])
    with pytest.raises(BadInput, match=r"cannot be read.*column 5000"):
        audit.verify(path)


def test_a_bundle_reaches_as_far_as_a_majority_has_signed(tmp_path):
    with coprime.Testnet.create(tmp_path / "net") as testnet:
        with pytest.raises(coprime.Unavailable, match="No majority"):
            audit.export(testnet.ledger, tmp_path / "bundle")
        testnet.settle()
        signed = len(history(testnet.ledger))
        testnet.hospitals[0].members.propose_suspension("researcher")
        with testnet.offline(testnet.hospitals[1]), testnet.offline(testnet.hospitals[2]):
            testnet.settle()
        assert audit.export(testnet.ledger, tmp_path / "bundle") == (signed, signed + 2)
    verdict = audit.verify(tmp_path / "bundle")
    assert (verdict.ok, verdict.events, len(audit.log(tmp_path / "bundle"))) == (
        True,
        signed,
        signed,
    )


def test_the_log_is_filtered_by_member_dataset_study_and_time(past, testnet, ledger):
    def kinds(**filters):
        return {entry.event for entry in audit.log(ledger, **filters)}

    assert audit.log(ledger) == audit.log(past.bundle)
    assert kinds(member="-1-1") == {"MotionProposed", "VoteCast", "MotionCarried"}
    assert {"SealRegistered", "StandingGiven", "StudyCompleted"} < kinds(study=past.study.id[:8])
    assert not {"ReceiptGiven", "AccessGranted"} & kinds(study=past.study.id[:8])
    by_name = kinds(dataset="hospital-1/heads", names=testnet.researcher.names())
    assert by_name == kinds(dataset=past.heads.id[:8])
    assert {"StudyApproved", "KeysReleased", "ErasureNoticed"} < by_name
    assert "StandingGiven" not in by_name

    entries = audit.log(ledger)
    middle = entries[20].time
    assert audit.log(ledger, since=middle, until=middle) == [e for e in entries if e.time == middle]
    assert (
        audit.log(ledger, since=entries[0].time[:10], until=entries[-1].time[:10].replace("-", "/"))
        == entries
    )
    assert audit.log(ledger, until=datetime(2020, 1, 1, tzinfo=UTC)) == []
    for wrong, why in (
        ({"since": "01/02/2027"}, "not a time"),
        ({"dataset": "heads"}, "not on the ledger"),
    ):
        with pytest.raises(BadInput, match=why):
            audit.log(ledger, **wrong)


def test_members_text_stays_text_in_csv(testnet, ledger):
    audit.write_csv(audit.log(ledger, names=testnet.researcher.names()), written := io.StringIO())
    audit.write_csv([replace(audit.log(ledger)[0], actor="-1-1", text=HOSTILE)], written)
    cells = [cell for row in csv.reader(io.StringIO(written.getvalue())) for cell in row]
    assert {"'-1-1", f"'{HOSTILE}"} < set(cells)
    assert sum(HOSTILE in cell for cell in cells) > 5
    assert not [cell for cell in cells if cell[0] in "=+-@"]


def test_a_patients_report_is_checked_against_the_ledgers_commitments(
    past, testnet, nodes, tmp_path
):
    report = testnet.hospitals[0].patients.report(PATIENT)
    assert [(u.kind, u.recipients, u.outcome, u.approver.steward) for u in report.uses] == [
        ("private study", ("researcher",), "gave a result", "Data office"),
        ("grant", ("researcher",), "granted, fetched", "Imaging office"),
    ]
    report.save(path := tmp_path / "report.json")
    assert PATIENT not in path.read_text()
    erased = testnet.hospitals[0].patients.report("PHANTOM-00005")
    covered = testnet.hospitals[1].patients.report("PHANTOM-00015")
    assert (bool(erased.erasure), erased.archived, len(erased.uses)) == (True, (), 2)
    assert [use.kind for use in covered.uses] == ["private study", "standing approval"]
    for each in path, erased, covered:
        assert (
            outcomes(audit.verify(past.bundle, patient_report=each))["patient report"] == "passed"
        )

    use = report.uses[0]
    for change, why in [
        ({"patient": erased.patient}, "not what the ledger has"),
        (
            {"uses": (use.model_copy(update={"approver": report.uses[1].approver}),)},
            "not what the ledger has",
        ),
        ({"uses": (use.model_copy(update={"recipients": ("hospital-2",)}),)}, "as it describes it"),
        ({"erasure": bytes(32)}, "not on the ledger"),
    ]:
        changed = report.model_copy(update=change)
        assert "signature" in str(audit.verify(past.bundle, patient_report=changed))
        signature = nodes["hospital-1"].identity.signer.sign(changed.signed_bytes)
        lie = changed.model_copy(update={"signature": signature})
        assert why in str(audit.verify(past.bundle, patient_report=lie))


def test_the_report_works_in_a_browser_and_members_text_stays_text(past, testnet, ledger, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    audit.report(ledger, path := tmp_path / "audit.html", names=testnet.researcher.names())
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert (requests, complaints, page.title()) == ([path.as_uri()], [], "Coprime audit report")
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)

        def text(section):
            return page.locator(f"#{section}").inner_text()

        assert all(
            HOSTILE in text(section) for section in ("datasets", "models", "grants", "timeline")
        )
        for told in (
            "hospital-1/heads, version 1",
            "approved on",
            "under the standing approval",
            "since been erased",
        ):
            assert told in text("models")
        assert (
            "can lose 1 more" in text("datasets"),
            "4.00" in text("budgets"),
            "complete" in text("erasures"),
        ) == (True,) * 3

        rows = page.locator("tbody tr:visible")
        assert rows.count() > len(history(ledger))
        page.get_by_role("searchbox").fill(f"RELEASED {past.grant.id[:12]}")
        assert ["released the keys" in row for row in rows.all_inner_texts()] == [True]

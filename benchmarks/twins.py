"""The Python twins of `breadth`'s commands, in seconds. Each includes the daemons' work for it."""

import time

import coprime
from benchmarks.breadth import PATIENT, SIZES, at_each_size


def run(sizes=SIZES):
    return at_each_size(in_a_testnet, sizes)


def in_a_testnet(root, scans, images):
    with coprime.Testnet.create(root / "net") as testnet:
        return calls(testnet, root, scans, images)


def calls(testnet, root, scans, images):
    owner, reader, found = testnet.hospitals[0], testnet.researcher, {}

    def timed(name, call, *arguments, **options):
        start = time.perf_counter()
        result = call(*arguments, **options)
        found[name] = round(time.perf_counter() - start, 2)
        return result

    timed("check", coprime.check, scans)
    timed("deid", coprime.deidentify, scans, root / "deid", key_file=root / "key.json")
    owner.backup(root / "backup", root / "recovery.json")
    timed("dataset add", owner.datasets.add, scans, "heads")
    timed("dataset get", owner.datasets.get, "heads", root / "out")
    timed("dataset check", reader.datasets.check, "heads")
    timed("dataset seal", owner.datasets.seal, "heads", features="pixels")
    for method in "blind", "federated":
        terms = {"features": "pixels", "method": method}
        study = timed("study propose", reader.studies.propose, ["heads"], **terms)
        timed("study approve", owner.studies.approve, study)
        model = timed(f"study result, {method}", reader.studies.result, study)
    timed("model predict", list, model.predict(scans))
    if images > 100:
        timed("model evaluate", owner.datasets.evaluate, "heads", model)
    request = reader.access.request("heads", purpose="research")
    timed("access grant", owner.access.grant, request)
    timed("access fetch", reader.access.fetch, request, root / "fetched")
    timed("audit patient", owner.patients.report, PATIENT)
    timed("dataset erase", owner.patients.erase, PATIENT)
    assert timed("audit verify", coprime.audit.verify, testnet.ledger).ok
    return found

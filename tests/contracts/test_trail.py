from dataclasses import replace

import pytest
from web3.exceptions import Web3RPCError

from coprime_ledger import index
from coprime_ledger.contract import Sender, artifact
from coprime_ledger.embedded import EmbeddedChain
from coprime_ledger.errors import BadInput, BrokenTrail, Refused, Unavailable
from coprime_ledger.ledger import Ledger, endpoint
from coprime_node.service.servers import listening
from tests.contracts.conftest import World, refusal, word
from tools.artifacts import ARTIFACTS, compile_contracts


def serve_logs(ledger, change):
    ask = ledger.web3.manager.request_blocking

    def changed(method, parameters, *rest):
        answer = ask(method, parameters, *rest)
        return change(*parameters, answer) if method == "eth_getLogs" else answer

    ledger.web3.manager.request_blocking = changed


def test_the_committed_artifacts_match_the_source():
    assert compile_contracts() == {path.stem: artifact(path.stem) for path in ARTIFACTS.iterdir()}


def test_not_even_the_founder_writes_to_the_trail(world):
    assert refusal(world.a.trail._send, "record", word(), word(), world.a.me, b"") == "NotAWriter"


def test_a_refusal_says_why_in_words(world):
    with pytest.raises(Refused, match=f"(?i)not an active hospital or trustee.*{world.r.me}"):
        world.r.members.vote(1)


def test_a_connection_with_no_key_only_reads(world):
    auditor = Ledger(world.chain.web3(), world.a.consortium)
    assert auditor.trail.tip() == (len(world.events()), world.events()[-1].head)
    with pytest.raises(Refused, match="no key"):
        auditor.members.vote(1)


def test_a_signed_transaction_cannot_be_sent_twice(world):
    web3, sent = world.chain.web3(), []
    send = world.a.web3.eth.send_raw_transaction
    world.a.web3.eth.send_raw_transaction = lambda raw: sent.append(raw) or send(raw)
    world.a.members.propose_rotation(world.r.with_new_keys())
    with pytest.raises(Web3RPCError, match=r"nonce|already"):
        web3.eth.send_raw_transaction(sent[0])


def test_the_index_follows_an_endpoint_that_caps_log_ranges(world):
    def capped(query, logs):
        if int(query["toBlock"], 16) - int(query["fromBlock"], 16) > 2:
            raise Web3RPCError("range too large")
        return logs

    expected = world.state()
    serve_logs(world.a, capped)
    assert index.in_memory(world.a).sync() == expected


def test_the_index_refuses_logs_with_a_gap(world):
    serve_logs(world.a, lambda _, logs: logs[:3] + logs[4:])
    with pytest.raises(BrokenTrail, match="Event 4 is missing"):
        index.in_memory(world.a).sync()


def test_another_consortiums_ledger_is_refused(world):
    impostor = Ledger(world.chain.web3(), replace(world.a.consortium, fingerprint=word()))
    with pytest.raises(BrokenTrail, match="fingerprint"):
        index.in_memory(impostor).sync()
    with pytest.raises(Unavailable, match="no AuditTrail contract"):
        index.in_memory(Ledger(EmbeddedChain().web3(), world.a.consortium)).sync()


def test_the_index_follows_a_reorganisation_in_every_process(anvil):
    world = World(anvil)
    first = index.in_memory(world.a)
    second = index.Index(world.a, first._database)
    fork = anvil.ask("evm_snapshot")
    lost = world.dataset(world.a)
    assert list(first.sync().latest) == list(second.sync().latest) == [lost]
    anvil.ask("evm_revert", fork)
    kept = world.dataset(world.b)
    assert list(first.sync().latest) == [kept]
    assert second.sync() == first.sync() == world.state()


@pytest.fixture
def paused(anvil):
    """A world whose chain makes a block only when it is told to."""
    world = World(anvil)
    anvil.ask("evm_setIntervalMining", 0)
    anvil.ask("evm_setAutomine", False)
    yield world
    anvil.ask("evm_setAutomine", True)
    anvil.ask("evm_mine")


def test_a_stalled_chain_is_named_retries_do_not_pile_up_and_events_await_confirmation(paused):
    world, anvil = paused, paused.chain
    world.a.sender.patience = 0.3
    for _ in range(3):
        with pytest.raises(Unavailable, match="making blocks"):
            world.dataset(world.a)
    careful = index.in_memory(Ledger(anvil.web3(), replace(world.a.consortium, confirmations=2)))
    for expected in 0, 0, 1, 1:
        anvil.ask("evm_mine")
        assert len(careful.sync().latest) == expected


def test_an_endpoint_that_is_down_is_named_without_its_url(world):
    with listening("127.0.0.1", 0) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/secret-token"
    with pytest.raises(Unavailable, match="did not answer") as caught:
        index.in_memory(Ledger(endpoint(url), world.a.consortium)).sync()
    assert "secret-token" not in str(caught.value)


def test_a_proof_of_authority_chains_long_extra_data_is_read(anvil, monkeypatch):
    world = World(anvil)
    ask = world.a.web3.provider.make_request

    def with_seals(method, parameters):
        answer = ask(method, parameters)
        if method == "eth_getBlockByNumber":
            answer["result"]["extraData"] = "0x" + "ab" * 400
        return answer

    web3 = anvil.web3()
    monkeypatch.setattr(web3.provider, "make_request", with_seals)
    assert Ledger(web3, world.a.consortium).age() < 60


def test_the_embedded_chain_comes_back_from_a_journal_cut_short(tmp_path):
    world = World(EmbeddedChain(journal := tmp_path / "chain.jsonl"))
    with journal.open("ab") as file:
        file.write(b'{"time": 17')
    web3 = EmbeddedChain(journal).web3()
    again = Ledger(web3, world.a.consortium, Sender(web3, 0, lambda: world.a.account))
    assert list(again.events(0, again.height())) == world.events()
    again.members.propose_suspension(world.r.me)
    assert Ledger(EmbeddedChain(journal).web3(), again.consortium).trail.tip() == again.trail.tip()


def test_a_journal_of_a_later_format_is_refused(tmp_path):
    (journal := tmp_path / "chain.jsonl").write_text('{"format": 2}\n')
    with pytest.raises(BadInput, match="format 2"):
        EmbeddedChain(journal)

import os
from dataclasses import dataclass, field, replace

import pytest
from eth_account import Account

from coprime_ledger.contract import Sender
from coprime_ledger.embedded import EmbeddedChain
from coprime_ledger.errors import Reverted
from coprime_ledger.ledger import Ledger, endpoint, found
from coprime_ledger.state import State
from coprime_ledger.subjects import Offer
from coprime_ledger.terms import Card, Role, Terms, Version, owned_id, study_id
from coprime_node.service.processes import Supervisor
from coprime_node.service.servers import free_port
from coprime_node.testnet.real import start_anvil


def word():
    return os.urandom(32)


def offer():
    return Offer(word(), os.urandom(64))


def refusal(call, *arguments):
    """The name of the Solidity error that a call ends in."""
    with pytest.raises(Reverted) as caught:
        call(*arguments)
    return caught.value.error


class Party(Ledger):
    def __init__(self, chain, consortium, name, role):
        self.account = Account.create()
        self.me = self.account.address
        self.card = Card(self.me, role, name, self.me, word())
        consortium = consortium or found(chain.web3(), self.account, self.card)
        super().__init__(web3 := chain.web3(), consortium, Sender(web3, 0, lambda: self.account))

    def with_new_keys(self):
        return replace(self.card, sender=Account.create().address, key=word())


@dataclass
class Anvil:
    url: str

    def web3(self):
        return endpoint(self.url)

    def ask(self, method, *parameters):
        return self.web3().manager.request_blocking(method, parameters)


@dataclass
class World:
    """Hospitals a and b, trustee c and researcher r, with the steps that get a study going."""

    chain: EmbeddedChain | Anvil
    parties: list[Party] = field(default_factory=list)

    def __post_init__(self):
        self.a = Party(self.chain, None, "a", Role.HOSPITAL)
        self.parties.append(self.a)
        self.b = self.admit("b", Role.HOSPITAL)
        self.c = self.admit("c", Role.TRUSTEE)
        self.r = self.admit("r", Role.RESEARCHER)
        self.voters = self.a, self.b, self.c
        self.custodians = self.a.me, self.b.me, self.c.me

    def stranger(self, name="stranger", role=Role.HOSPITAL):
        return Party(self.chain, self.a.consortium, name, role)

    def events(self):
        return list(self.a.events(self.a.consortium.first_block, self.a.height()))

    def state(self):
        state = State()
        for event in self.events():
            state.apply(event)
        return state

    @property
    def last_motion(self):
        return max(self.state().motions)

    def carry(self):
        for party in self.parties:
            state = self.state()
            motion = state.motions[max(state.motions)]
            if not motion.carried and party.me in set(state.voters) - motion.votes:
                party.members.vote(max(state.motions))

    def admit(self, name, role):
        party = self.stranger(name, role)
        self.a.members.propose_admission(party.card)
        self.carry()
        self.parties.append(party)
        return party

    def suspend(self, party):
        next(p for p in self.voters if p is not party).members.propose_suspension(party.me)
        self.carry()

    def version(self, **changes):
        return Version(word(), word(), 2, self.custodians, (word(),) * 3)._replace(**changes)

    def dataset(self, owner):
        owner.datasets.register(handle := word(), 1, self.version())
        return owned_id(owner.me, handle)

    def seal(self, owner, dataset, custodians=None):
        custodians = custodians or self.custodians
        owner.datasets.register_seal(handle := word(), dataset, 1, word(), custodians)
        return owned_id(owner.me, handle)

    def terms(self, *datasets):
        return Terms(
            word(), False, 373143, 0, False, self.custodians, datasets, (1,) * len(datasets)
        )

    def propose(self, terms):
        self.r.studies.propose(terms)
        return study_id(self.r.consortium.chain_id, self.r.studies.address, self.r.me, terms)

    def approved_study(self):
        study = self.propose(self.terms(dataset := self.dataset(self.a)))
        self.a.studies.approve(study, 0, self.seal(self.a, dataset), word())
        return study

    def keyed_study(self):
        return self.keyed(self.approved_study())

    def keyed(self, study):
        for seat, party in enumerate([*self.voters, self.r]):
            party.studies.offer_key(study, seat, offer())
        return study


@pytest.fixture(scope="module")
def anvil():
    with Supervisor() as supervisor:
        yield Anvil(start_anvil(supervisor, free_port()))


@pytest.fixture(params=["eth-tester", "anvil"])
def chain(request):
    return request.getfixturevalue("anvil") if request.param == "anvil" else EmbeddedChain()


@pytest.fixture
def world(chain):
    return World(chain)


@pytest.fixture
def pass_days(chain, pass_days):
    def on_either_chain(days):
        if isinstance(chain, Anvil):
            chain.ask("evm_increaseTime", days * 24 * 3600)
            chain.ask("evm_mine")
        else:
            pass_days(days)

    return on_either_chain

"""The two files that say how a member is set up: the consortium's, and its own."""

import re
from ipaddress import ip_address
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from coprime_ledger.terms import Consortium, Role
from coprime_ml.privacy import MAX_EPSILON, MIN_EPSILON
from coprime_node.records import Bytes32, Record

LOOPBACK = "127.0.0.1"
DEFAULT_MONITOR_PORT = 9470


class HostPort(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = urlsplit(f"//{text}")
        host = parts.hostname or ""
        plain = host.isascii() and host.replace(".", "").replace("-", "").isalnum()
        if not plain or parts.port is None or parts.netloc != text or "@" in text:
            raise ValueError(f"{text!r} is not a host name or IPv4 address, a colon and a port.")
        return cls(host, parts.port)

    @property
    def is_ip(self) -> bool:
        return self.host.replace(".", "").isdigit()

    @property
    def interface(self) -> str:
        """Where to listen, so as to be reached at this address."""
        if self.is_ip and ip_address(self.host).is_loopback:
            return self.host
        return LOOPBACK if self.host == "localhost" else "0.0.0.0"


def _host_port(text: str) -> str:
    HostPort.parse(text)
    return text


def _url(text: str) -> str:
    if (parts := urlsplit(text)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("An endpoint must begin with http:// or https:// and name a host.")
    return text


def _private_rule(text: str) -> str:
    # Imported here, since a relay reads settings too and has no use for pydicom.
    from coprime_node.intake.profile import private_rule

    private_rule(text)
    return text


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]{1,32}", text):
        raise ValueError("It must be 1 to 32 lower-case letters, digits and hyphens.")
    return text


Place = Annotated[str, AfterValidator(_host_port)]
Url = Annotated[str, AfterValidator(_url)]
Name = Annotated[str, AfterValidator(_name)]


class Deployment(Record):
    swarm_key: Bytes32
    """Admits a Kubo to the private swarm."""
    hub: Place
    hub_authority: str = Field(max_length=8192)
    """The certificate that signs the hub's."""


class ConsortiumFile(Record):
    """All that a new member needs in order to join. Only members should have it."""

    ledger: Consortium
    rpc: Url
    deployment: Deployment | None = None
    testnet: str = ""
    """In place of a deployment, the folder of an embedded testnet."""


class Settings(Record):
    name: Name
    role: Role
    key_file: str = ""
    """Holds the key that encrypts all the others. A relative path starts at the home."""
    lifetime_epsilon: float = Field(default=8.0, ge=MIN_EPSILON, le=MAX_EPSILON)
    """The most that all private studies together may learn about one patient."""
    address: Place = f"{LOOPBACK}:0"
    """Where the other members' Kubo reaches this one's."""
    rpc: Url | None = None
    hub: Place | None = None
    """These two replace the consortium file's, for this member."""
    hosts_hub: bool = False
    hub_names: tuple[Annotated[str, Field(pattern=r"^[a-z0-9.-]{1,253}$")], ...] = ()
    """More names for the hub's certificate, beside the one in the consortium file."""
    keep_private: tuple[Annotated[str, AfterValidator(_private_rule)], ...] = ()
    """Private DICOM attributes that survive de-identification, each as GROUP,CREATOR,ELEMENT."""
    architectures: tuple[str, ...] | None = None
    """The networks that studies may train here. By default, only Coprime's own."""
    check_hours: float = Field(default=24, gt=0, le=366 * 24)
    """How often other holders are challenged. All of this node's blocks are read at every 7th."""
    monitor_port: int = Field(default=DEFAULT_MONITOR_PORT, ge=0, le=65535)

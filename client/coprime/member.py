"""One member's view of the consortium."""

from coprime._waiting import Advance
from coprime.datasets import Datasets
from coprime.studies import Studies
from coprime_node.node import Node


class Member:
    """A hospital, a trustee or a researcher. A `Testnet` hands these out."""

    def __init__(self, node: Node, advance: Advance) -> None:
        self.name, self.home = node.name, node.home.path
        self.role = node.home.settings.role.name.lower()
        self.vectors_checked = node.vectors_checked
        """How many of the RTL's vectors the encoder matched when this node started."""
        self.datasets = Datasets(node, advance)
        self.studies = Studies(node, advance, self.datasets)

    def __repr__(self) -> str:
        return f"<{self.role} {self.name}>"

"""A Flower Grid inside this process."""

import logging
from collections.abc import Callable, Iterable, Mapping
from uuid import uuid4

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from coprime_node.flower.apps import run_config, run_round
from coprime_node.flower.carrier import Answers

log = logging.getLogger(__name__)

RUN_ID = TASK_ID = SERVER_ID = 1
CRASHED = 2


class InProcessGrid(Grid):
    """`apps` returns the ClientApps of the nodes that are connected now, by node id."""

    def __init__(self, apps: Callable[[], Mapping[int, ClientApp]]) -> None:
        self._apps, self._run = apps, Run.create_empty(RUN_ID)
        self._replies: dict[str, Message] = {}
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = RUN_ID, TASK_ID, SERVER_ID

    def carry(self, request: bytes, nodes: Iterable[int]) -> Answers:
        """Run the ServerApp for one request."""
        context = _context(SERVER_ID)
        context.run_config = run_config(request, nodes)
        return run_round(self, context)

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def get_node_ids(self) -> Iterable[int]:
        return list(self._apps())

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        replies = {uuid4().hex: self._deliver(message) for message in messages}
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(message_id) for message_id in message_ids]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))

    def _deliver(self, message: Message) -> Message:
        node = message.metadata.dst_node_id
        try:
            return self._apps()[node](message, _context(node))
        except Exception as error:
            # As on a SuperNode, one app's crash is one failed reply.
            log.exception("The ClientApp of node %d failed", node)
            return Message(Error(CRASHED, type(error).__name__), reply_to=message)


def _context(node: int) -> Context:
    return Context(RUN_ID, node, node_config={}, state=RecordDict(), run_config={})

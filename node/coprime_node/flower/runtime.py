"""Both ends of a deployed round, on the internal API of the pinned version of Flower.

Flower's own executor installs and runs whatever bundle arrives. These run the installed apps
instead, and never load a bundle's code.
"""

import hashlib
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from flwr.app import Context, Error, Message, RecordDict
from flwr.common.constant import SubStatus
from flwr.common.serde import run_from_proto, user_config_to_proto
from flwr.proto.control_pb2 import (
    ListNodesRequest,
    RegisterNodeRequest,
    StartRunRequest,
    UnregisterNodeRequest,
)
from flwr.proto.fab_pb2 import Fab
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PullTaskInputRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.control.control_http_client import ControlHttpClient
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, RuntimeVersionHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

from coprime_ledger.errors import Unavailable
from coprime_node.flower import apps
from coprime_node.flower.bundle import bundle, bundle_hash
from coprime_node.flower.carrier import Answers

log = logging.getLogger(__name__)


class Runtime:
    """The Runtime API of a SuperLink or a SuperNode. Without a certificate it has no TLS."""

    def __init__(self, address: str, authority: bytes | None = None) -> None:
        self.address, self.authority = address, authority
        self._executor = self.client(RuntimeHttpClient)

    def client(self, kind: Any, *interceptors: Any) -> Any:
        version = RuntimeVersionHttpInterceptor(component_name="SuperExec")
        insecure = self.authority is None
        return kind.from_server_address(
            self.address, insecure, self.authority, [version, *interceptors]
        )

    def acquire(self, *kinds: TaskType) -> str:
        """Take the next task that is waiting, and return its token. Empty if there is none."""
        return str(self._executor.AcquireTask(AcquireTaskRequest(supported_task_types=kinds)).token)

    @contextmanager
    def task(self, token: str) -> Iterator[RuntimeHttpClient]:
        with closing(self.client(RuntimeHttpClient, RuntimeTokenHttpInterceptor(token))) as client:
            heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(client))
            status = SubStatus.FAILED
            heartbeat.start()
            try:
                yield client
                status = SubStatus.COMPLETED
            finally:
                heartbeat.stop()
                push_task_output(client, None, status, "")


def answer_next(supernode: Runtime) -> bool:
    """Answer one waiting message, and say whether there was one."""
    if not (token := supernode.acquire(TaskType.CLIENT_APP, TaskType.AGENT_APP)):
        return False
    with supernode.task(token) as client:
        message, context, _, fab = pull_task_input(client)
        if hashlib.sha256(fab.content).hexdigest() != bundle_hash():
            log.warning("A run of another bundle was refused.")
            reply = _refusal(message, "This node runs only Coprime's relay bundle.")
        else:
            try:
                reply = apps.client(message, context)
            except ValueError:
                reply = _refusal(message, "This node takes only study messages.")
        push_message(client, reply, context)
    return True


class SuperLink(Runtime):
    """Its control API has no authentication, so only the hub beside it may reach it."""

    def __init__(self, address: str, authority: bytes) -> None:
        super().__init__(address, authority)
        self._control, self._turn = self.client(ControlHttpClient), threading.Lock()

    def register_only(self, keys: Iterable[bytes]) -> dict[bytes, tuple[int, bool]]:
        """Admit the SuperNodes with these PEM keys and no others. Returns id and online by key."""
        wanted, known = set(keys), {}
        for node in self._control.ListNodes(ListNodesRequest()).nodes_info:
            if node.status == "unregistered":
                continue
            if node.public_key in wanted:
                known[node.public_key] = node.node_id, node.status == "online"
            else:
                self._control.UnregisterNode(UnregisterNodeRequest(node_id=node.node_id))
        for key in wanted - known.keys():
            known[key] = (
                self._control.RegisterNode(RegisterNodeRequest(public_key=key)).node_id,
                False,
            )
        return known

    def round(self, request: bytes, nodes: Iterable[int], fab: bytes | None = None) -> Answers:
        """Start a run, and be its ServerApp."""
        config, fab = apps.run_config(request, nodes), fab or bundle()
        submitted = Fab(hash_str=hashlib.sha256(fab).hexdigest(), content=fab)
        start = StartRunRequest(fab=submitted, override_config=user_config_to_proto(config))
        # Flower stamps messages from a global identity, so rounds take turns until theirs are sent.
        # They wait side by side, and one silent custodian holds up no other study.
        with ExitStack() as turn:
            turn.enter_context(self._turn)
            self._control.StartRun(start)
            if not (token := self.acquire(TaskType.SERVER_APP)):
                raise Unavailable("The SuperLink did not start the run.")
            grid = _Grid(self.address, root_certificates=self.authority, token=token)
            grid.on_pushed = turn.close
            with self.task(token) as client, closing(grid):
                given = client.PullTaskInput(PullTaskInputRequest())
                TaskIdentity.task_id, TaskIdentity.run_id = given.task_id, given.run.run_id
                TaskIdentity.node_id = given.context.node_id
                grid.set_run(run_from_proto(given.run))
                context = Context(given.run.run_id, given.context.node_id, {}, RecordDict(), config)
                return apps.run_round(grid, context)


class _Grid(HttpGrid):
    on_pushed: Callable[[], object]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = list(super().push_messages(messages))
        self.on_pushed()
        return pushed


def _refusal(message: Message, reason: str) -> Message:
    return Message(Error(apps.REFUSED, reason), reply_to=message)

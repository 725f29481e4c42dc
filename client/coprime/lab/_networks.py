"""A trained network as a safetensors file, with what is needed to build it again."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
from torch import nn

from coprime_ledger.errors import BadInput
from coprime_node.disk import Location, write_atomically

FORMAT = 1

N = TypeVar("N", bound=nn.Module)


def save(path: Path, network: nn.Module, command: str, **about: object) -> None:
    metadata = {"coprime": json.dumps({"format": FORMAT, "command": command, **about})}
    tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def load(
    path: Location, command: str, build: Callable[[dict[str, Any]], N]
) -> tuple[N, dict[str, Any]]:
    """`command` is the one that must have written the file."""
    hint = f"`coprime lab {command}` makes one."
    if not Path(path).is_file():
        raise BadInput(f"There is no file {path}.", hint=hint)
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["coprime"])
        if (about["format"], about["command"]) == (FORMAT, command):
            (network := build(about)).load_state_dict(safetensors.torch.load_file(path))
            return network, about
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        pass
    raise BadInput(f"{path} is not a network that this command can use.", hint=hint)

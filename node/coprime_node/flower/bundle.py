"""The one Flower app bundle that a hospital answers for. It holds no code: it names `apps`."""

import hashlib
import io
import zipfile
from functools import cache

from flwr.cli.build import build_fab_from_files

PROJECT = """\
[project]
name = "coprime-relay"
version = "1.0.0"
description = "Carries study messages to and from Coprime daemons."
license = "Apache-2.0"
dependencies = []

[tool.flwr.app]
publisher = "coprime"

[tool.flwr.app.components]
serverapp = "coprime_node.flower.apps:server"
clientapp = "coprime_node.flower.apps:client"

[tool.flwr.app.config]
request = ""
nodes = ""
"""


@cache
def bundle(project: str = PROJECT) -> bytes:
    """Stored without compression, so that every machine's zlib gives the same bytes."""
    built, _ = build_fab_from_files({"pyproject.toml": project.encode()})
    with zipfile.ZipFile(io.BytesIO(built)) as source, io.BytesIO() as output:
        with zipfile.ZipFile(output, "w") as stored:
            for name in source.namelist():
                stored.writestr(zipfile.ZipInfo(name), source.read(name))
        return output.getvalue()


def bundle_hash() -> str:
    return hashlib.sha256(bundle()).hexdigest()

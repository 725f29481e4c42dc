"""Pretrained weights, from the Hugging Face hub or its cache, pinned by their hash."""

import hashlib
from pathlib import Path

from coprime_ledger.errors import BadInput, Unavailable

FILE = "model.safetensors"


def pretrained(repository: str, digest: str) -> bytes:
    """With no repository, there are none."""
    if not repository:
        return b""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The hash pins the weights, so there is no need to ask the hub whether a cached copy is new.
    path = try_to_load_from_cache(repository, FILE)
    if not isinstance(path, str):
        try:
            path = hf_hub_download(repository, FILE)
        except Exception as error:
            raise Unavailable(
                f"The weights of {repository} could not be downloaded: {error}",
                hint="Fill the Hugging Face cache on a connected machine and copy it to this one, "
                "or use the `pixels` features.",
            ) from error
    weights = Path(path).read_bytes()
    if hashlib.sha256(weights).hexdigest() != digest:
        raise BadInput(
            f"{path} does not have the hash that the study fixes.",
            hint="Delete it from the cache, and try again.",
        )
    return weights

"""A model on disk: JSON and safetensors, so that loading one runs no code from it."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

FORMAT = "resnet-tw model"
FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


def serialise(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()})


def write(
    folder: str | PathLike[str], description: dict[str, Any], tensors: dict[str, Tensor]
) -> None:
    folder = Path(folder)
    weights = serialise(tensors)
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    text = json.dumps(header | description, indent=1)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(weights)
    (folder / DESCRIPTION).write_text(text, encoding="utf-8")


def read(folder: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    folder = Path(folder)
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        weights = (folder / WEIGHTS).read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise ValueError(f"{folder} is not a resnet-tw model: {error}") from None
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise ValueError(f"{folder} is not a resnet-tw model.")
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{folder} has model format version {description['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade resnet-tw."
        )
    if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
        raise ValueError(
            f"{folder / WEIGHTS} is damaged: its checksum differs from {DESCRIPTION}'s."
        )
    return description, safetensors.torch.load(weights)

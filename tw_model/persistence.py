"""A model on disk: JSON and safetensors, so that loading one runs no code from it."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from .aligner import Aligner
from .network.architecture import Architecture
from .settings import MODEL_FORMAT

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


def serialise(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()})


def write(
    folder: str | PathLike[str], description: dict[str, Any], tensors: dict[str, Tensor]
) -> None:
    folder = Path(folder)
    weights = serialise(tensors)
    header = {
        "format": MODEL_FORMAT,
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
    if not isinstance(description, dict) or description.get("format") != MODEL_FORMAT:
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
    tensors = safetensors.torch.load(weights)
    if description["format_version"] == 1:
        _upgrade_version_1(description, tensors)
    return description, tensors


def _upgrade_version_1(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Add what version 1 did not save. Its network is an `Architecture` with the defaults."""
    settings, classes = description["settings"], description["classes"]
    settings["classify"] = len(classes) > 1 and "reference" not in tensors
    description["classes"] = {"object": classes}
    description |= {"recipe": {}, "marks": {}, "mark_errors": {}}
    description["hold_out"] = {"scattered": False, "but": []}
    # It has no limits and no outline, so series fit by its two distances.
    percentiles = (description["baseline"][f"{name}_distance"] for name in ("amplitude", "phase"))
    fences = [2 * values[95] - values[50] for values in percentiles]
    tensors["fences"] = torch.tensor([*fences, torch.inf])
    n_classes, n_channels, _ = tensors["templates"].shape
    blank = Aligner(Architecture(**description["architecture"]), n_channels, n_classes)
    # It read features filter by filter in every block but the first.
    for index in range(1, len(blank.shape.pooling)):
        name = f"network.blocks.{index}.read.weight"
        tensors[name] = tensors[name].unflatten(1, (blank.shape.filters, -1)).mT.flatten(1)
    for name in "balance", "limits", "likeness.means", "likeness.variances":
        tensors[name] = blank.get_buffer(name)

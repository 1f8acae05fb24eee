"""A run between two rounds, as bytes."""

from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from .. import persistence
from .examples import Examples
from .teacher import Targets

_TAUGHT = ("classes", "warps", "templates", "axes", "n_marked", "places")


@dataclass(frozen=True)
class Checkpoint:
    """It holds what the teacher found, which another machine would round differently."""

    identity: str
    seed: int
    n_taught: int
    losses: list[float]
    taught: dict[str, Tensor]
    trainer: dict[str, Tensor]

    @staticmethod
    def essentials(targets: Targets) -> dict[str, Tensor]:
        """All of the targets but the series, which are read again."""
        parts = targets._asdict() | targets.examples._asdict()
        return {name: torch.as_tensor(parts[name]) for name in _TAUGHT}

    def targets(self, examples: Examples) -> Targets:
        classes, warps, templates, axes, n_marked, places = (self.taught[name] for name in _TAUGHT)
        examples = examples._replace(classes=classes, warps=warps)
        return Targets(examples, templates, axes, int(n_marked), places)

    def to_bytes(self) -> bytes:
        run = {
            "identity": torch.tensor(list(self.identity.encode()), dtype=torch.uint8),
            "seed": torch.tensor(self.seed),
            "n_taught": torch.tensor(self.n_taught),
            "losses": torch.tensor(self.losses, dtype=torch.float64),
        }
        parts = {"run": run, "taught": self.taught, "trainer": self.trainer}
        return persistence.serialise(
            {f"{part}/{name}": t.clone() for part in parts for name, t in parts[part].items()}
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Checkpoint:
        parts: dict[str, dict[str, Tensor]] = {"run": {}, "taught": {}, "trainer": {}}
        try:
            for key, tensor in safetensors.torch.load(content).items():
                part, name = key.split("/")
                parts[part][name] = tensor
            run: dict[str, Any] = {
                name: tensor.tolist() for name, tensor in parts.pop("run").items()
            }
            identity = bytes(run["identity"]).decode()
            return cls(identity, run["seed"], run["n_taught"], run["losses"], **parts)
        except safetensors.SafetensorError, KeyError, ValueError:
            raise ValueError("The checkpoint is damaged, or is from another release.") from None

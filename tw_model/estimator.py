"""The scikit-learn estimator."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from torch import Tensor

from . import persistence
from .aligner import Aligner, Alignment
from .architecture import Architecture
from .batching import CPU, map_batches, to_tensor
from .collection import Collection, InMemory, is_held_out
from .labels import encode_labels
from .prepare import OK, STATUSES, diagnose
from .series import Series, observed_lengths
from .settings import Settings
from .training import calibration, parallel
from .training.blocks import BlockReader
from .training.loop import Training
from .warps import identity, interpolate

CHECKPOINT_STEPS = 250
# Fitted attributes that model.json holds as they are.
SAVED = ("n_series", "batch_size", "window", "baseline", "history", "provenance")

Progress = Callable[[int, int], None]


class ResNetTW(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns to align series of one kind, then aligns any such series in one forward pass.

    X is (series, channel, time), (series, time), or a list of arrays of unequal length, and NaN is
    a missing value. `Settings` describes the parameters. `reference` is a series to align to, in
    place of a learned template.
    """

    def __init__(
        self,
        *,
        template_length: int | None = None,
        channels: Sequence[int] | None = None,
        n_clusters: int | None = None,
        reference: ArrayLike | None = None,
        free_ends: bool = False,
        fixed_window: bool = False,
        objective: Literal["default", "paper"] = "default",
        lambda_var: float = Settings.lambda_var,
        lambda_smooth: float = Settings.lambda_smooth,
        steps: int | None = None,
        batch_size: int | None = None,
        device: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.template_length = template_length
        self.channels = channels
        self.n_clusters = n_clusters
        self.reference = reference
        self.free_ends = free_ends
        self.fixed_window = fixed_window
        self.objective = objective
        self.lambda_var = lambda_var
        self.lambda_smooth = lambda_smooth
        self.steps = steps
        self.batch_size = batch_size
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike | None = None, *, progress: Progress | None = None) -> Self:
        """Train on X. A label of None, NaN or "" marks an unlabelled series."""
        series = Series.parse(X)
        labels, classes = encode_labels(None if self.n_clusters else y, len(series))
        self.fit_collection(InMemory(series, classes, self.fixed_window), progress)
        if len(labels) or self.n_clusters:
            self.classes_ = np.arange(self.n_clusters) if self.n_clusters else labels
        return self

    def fit_collection(
        self,
        collection: Collection,
        progress: Progress | None = None,
        save_checkpoint: Callable[[bytes], None] | None = None,
        checkpoint: bytes | None = None,
    ) -> Self:
        """Train on series that need not fit in memory.

        Under torch.distributed, every worker calls this and ends with the same model. Bytes that
        were passed to `save_checkpoint` resume the run when given as `checkpoint`.
        """
        settings, device = self._settings(), self._device()
        drawn = torch.tensor(check_random_state(self.random_state).randint(2**31), device=device)
        seed = int(parallel.copy_from_first_worker(drawn))
        reader = BlockReader(collection, seed, labelled=not self.n_clusters)
        training = Training(reader, settings, self._reference(), seed, device)
        if checkpoint:
            training.restore(checkpoint)
        for done in training.rounds():
            if progress:
                progress(done, training.steps)
            if save_checkpoint and done % CHECKPOINT_STEPS == 0:
                save_checkpoint(training.checkpoint())

        self.aligner_ = training.finish()
        clusters = [str(k) for k in range(self.n_clusters or 0)]
        self.classes_ = np.array(reader.labels or clusters or ["all"])
        self.n_series_, self.batch_size_ = len(collection), training.batch_size
        self.window_ = collection.median_length
        self.baseline_ = calibration.baseline(self.aligner_, reader)
        self.history_ = training.history()
        self.provenance_: dict[str, Any] = {}
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The aligned series, in the input's units, on the template's samples."""
        series = self._parse(X)
        (aligned,) = self._map(lambda *batch: self.aligner_(*batch)[:1], series)
        return aligned if series.has_channel_axis else aligned[:, 0]

    def warps(self, X: Any) -> np.ndarray:
        """gamma (series, T), such that aligned[i](s) = X[i](gamma[i](s))."""
        return self._map(lambda *batch: self.aligner_.warps(*batch)[0], self._parse(X))[0]

    def intermediate_warps(self, X: Any) -> np.ndarray:
        """γ₁…γ_L (series, block, T): the warp after each block. The last is `warps(X)`."""
        series = self._parse(X)
        n_blocks = len(self.aligner_.network.blocks)
        stages = self._map(lambda x, lengths: self.aligner_.warps(x, lengths, n_blocks)[0], series)
        return np.stack(stages, 1)

    def predict(self, X: Any) -> np.ndarray:
        """The label of the nearest template; the first label where there is nothing to compare."""
        (index,) = self._map(lambda *batch: self.aligner_.describe(*batch)[2:3], self._parse(X))
        return self.classes_[index.clip(0)]

    def align(self, X: Any, lengths: np.ndarray | None = None) -> Alignment:
        """All results of one pass. `lengths` spares finding each series' padding."""
        series = self._parse(X)
        return Alignment(*self._map(self.aligner_.describe, series, lengths))

    def held_out(self, rows: ArrayLike) -> np.ndarray:
        """Which of these rows of the training collection no gradient step saw."""
        return is_held_out(np.asarray(rows), self.n_series_)

    def anchor_to(self, previous: "ResNetTW", X: Any) -> Self:
        """Move to the time axis of `previous`, judged on X, so that landmarks keep their times."""
        aligner, before = self.aligner_, previous.align(X)
        usable = before.status == OK
        (knots,) = self._map(lambda *batch: aligner.knots(*batch)[-1:], self._parse(X))
        ours, theirs = (
            to_tensor(w[usable].mean(0, dtype=float), aligner.device) for w in (knots, before.warp)
        )
        wanted = interpolate(theirs[None, None], identity(self.template_length_, theirs)[None])
        calibration.retime(aligner, ours, wanted[0, 0])
        return self

    @property
    def templates_(self) -> np.ndarray:
        """(class, channel, T): the plain mean of each class's aligned training series."""
        return self.aligner_.templates.cpu().numpy()

    @property
    def scale_(self) -> np.ndarray:
        """Each channel's standard deviation in training."""
        return self.aligner_.scale[:, 0].cpu().numpy()

    @property
    def template_length_(self) -> int:
        return self.aligner_.shape.length

    @property
    def n_channels_(self) -> int:
        return len(self.aligner_.scale)

    @property
    def fingerprint(self) -> str:
        """A hash of everything that decides this model's results."""
        digest = hashlib.sha256(persistence.serialise(self.aligner_.state_dict()))
        window = self.window_ if self.fixed_window else None
        digest.update(
            json.dumps([self.classes_.tolist(), asdict(self.aligner_.shape), window]).encode()
        )
        return digest.hexdigest()[:32]

    def save(self, folder: str | PathLike[str]) -> None:
        # The device is where the model runs, not part of it.
        settings = {
            name: value for name, value in asdict(self._settings()).items() if name != "device"
        }
        description = {
            "fingerprint": self.fingerprint,
            "settings": settings,
            "architecture": asdict(self.aligner_.shape),
            "classes": self.classes_.tolist(),
            **{name: getattr(self, f"{name}_") for name in SAVED},
        }
        tensors = self.aligner_.state_dict()
        if (reference := self._reference()) is not None:
            tensors["reference"] = reference[0]
        persistence.write(folder, description, tensors)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        description, tensors = persistence.read(folder)
        reference = tensors.pop("reference").numpy() if "reference" in tensors else None
        model = cls(**description["settings"], reference=reference)
        n_classes, n_channels, _ = tensors["templates"].shape
        model.aligner_ = Aligner(Architecture(**description["architecture"]), n_channels, n_classes)
        model.aligner_.requires_grad_(False).load_state_dict(tensors)
        model.classes_ = np.array(description["classes"])
        for name in SAVED:
            setattr(model, f"{name}_", description[name])
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.required = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _settings(self) -> Settings:
        given = {field.name: getattr(self, field.name) for field in fields(Settings)}
        # Grid searches pass NumPy's numbers, and a RandomState is not a setting that can be saved.
        plain = {name: np.asarray(value).tolist() for name, value in given.items()}
        plain["channels"] = plain["channels"] and tuple(np.ravel(plain["channels"]).tolist())
        if not isinstance(plain["random_state"], int):
            plain["random_state"] = None
        return Settings(**plain)

    def _reference(self) -> Tensor | None:
        if self.reference is None:
            return None
        if (self.n_clusters or 1) > 1:
            raise ValueError("Give a reference or n_clusters, not both.")
        if np.ndim(self.reference) not in (1, 2):
            raise ValueError(
                "reference must be a series, (time,) or (channel, time), such as X[3]."
            )
        values = Series.parse([self.reference]).padded(slice(1))
        length = values.shape[2] if self.fixed_window else observed_lengths(values)[0]
        if status := int(diagnose(to_tensor(values))):
            raise ValueError(f"The reference has no shape to align to: {STATUSES[status]}.")
        return to_tensor(values[:, :, :length])

    def _device(self) -> torch.device:
        if self.device == "cpu" or (self.device == "auto" and not torch.cuda.is_available()):
            return CPU
        if not torch.cuda.is_available():
            raise ValueError(f"device={self.device!r}, but torch finds no CUDA device.")
        if self.device in ("auto", "cuda"):
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device(self.device)

    def _parse(self, X: Any) -> Series:
        if not hasattr(self, "aligner_"):
            raise NotFittedError("Call fit or load before using this ResNetTW.")
        series = Series.parse(X)
        if series.n_channels != self.n_channels_:
            raise ValueError(
                f"The model takes {self.n_channels_} channels, not {series.n_channels}."
            )
        return series

    def _map(
        self,
        function: Callable[..., Sequence[Tensor]],
        series: Series,
        lengths: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        def lengths_of(signal: np.ndarray, rows: slice) -> list[np.ndarray]:
            if lengths is not None:
                return [np.maximum(lengths[rows], self.window_ * self.fixed_window)]
            return [series.widths(rows) if self.fixed_window else observed_lengths(signal)]

        device = self._device()
        if self.aligner_.device != device:
            self.aligner_.to(device)
        return map_batches(function, series, lengths_of, self.template_length_, device)

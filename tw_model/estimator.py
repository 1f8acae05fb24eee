"""The scikit-learn estimator."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, fields, replace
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
from .data.batching import map_batches, to_tensor
from .data.collection import ArrayCollection, Collection, is_held_out
from .data.labels import encode_labels, to_json
from .data.marks import Marks
from .data.prepare import OK, STATUSES, diagnose
from .data.series import Series
from .device import CPU, choose_device, full_precision
from .kernels import interpolate
from .loops import observed_lengths
from .network.architecture import Architecture
from .recipe import Recipe
from .settings import Settings
from .training import calibration, parallel
from .training.checkpoint import Checkpoint
from .training.loop import Training
from .training.reading import BlockReader
from .warps import identity, invert

CHECKPOINT_STEPS = 250
# Fitted attributes that model.json holds as they are.
SAVED = (
    *("fingerprint", "n_series", "batch_size", "window", "baseline", "history", "provenance"),
    *("recipe", "hold_out", "marks", "mark_errors"),
)

Progress = Callable[[int, int], None]


class ResNetTW(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns to align series of one kind, then aligns any such series in one forward pass.

    This is ResNet-TW (Huang et al. 2021). In every method, `X` is (series, channel, time),
    (series, time), or a list of arrays of unequal length, and NaN is a missing value. `Settings`
    describes the parameters. `reference` is a series to align to, in place of a learned template.

    Examples:
        >>> import numpy as np
        >>> time, peaks = np.linspace(0, 1, 64), np.linspace(0.4, 0.6, 30)
        >>> X = np.exp(-(((time - peaks[:, None]) / 0.05) ** 2))
        >>> model = ResNetTW(steps=200).fit(X, marks={"peak": 63 * peaks})
        >>> bool(model.transform(X).var(axis=0).sum() < 0.05 * X.var(axis=0).sum())
        True
        >>> model.locate(X[:1])["peak"].round()
        array([25.])
    """

    _recipe = Recipe()

    def __init__(
        self,
        *,
        template_length: int | None = None,
        channels: Sequence[int] | None = None,
        n_clusters: int | None = None,
        reference: ArrayLike | None = None,
        free_ends: bool = False,
        fixed_window: bool = False,
        max_shift: float | None = None,
        classify: bool = False,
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
        self.max_shift = max_shift
        self.classify = classify
        self.objective = objective
        self.lambda_var = lambda_var
        self.lambda_smooth = lambda_smooth
        self.steps = steps
        self.batch_size = batch_size
        self.device = device
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        *,
        marks: Mapping[str, ArrayLike] | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Train on series that fit in memory.

        Args:
            X: The series.
            y: A label for each series. None, NaN or "" marks an unlabelled one.
            marks: Under each mark's name, its position in each series' own samples, or NaN where
                that series is unmarked.
            progress: Called with the steps done and the steps planned.
        """
        series = Series.parse(X)
        if self.channels is None and series.looks_transposed():
            raise ValueError(
                f"X has {series.n_channels} channels of {series.widths()[0]} samples, and looks "
                "like (series, time, channel): pass X.transpose(0, 2, 1). If they are channels, "
                f"say so with channels=range({series.n_channels})."
            )
        labels, classes = encode_labels(None if self.n_clusters else y, len(series))
        collection = ArrayCollection(series, classes, self.fixed_window)
        marked = None if marks is None else Marks.parse(marks, collection)
        self.fit_collection(collection, progress, marks=marked)
        if not isinstance(series.values, list):
            self.n_features_in_ = series.values.shape[1 if series.has_channel_axis else 2]
        if len(labels) or self.n_clusters:
            self.classes_ = np.arange(self.n_clusters) if self.n_clusters else labels
        return self._seal()

    @full_precision()
    def fit_collection(
        self,
        collection: Collection,
        progress: Progress | None = None,
        save_checkpoint: Callable[[bytes], None] | None = None,
        checkpoint: bytes | None = None,
        *,
        marks: Marks | None = None,
    ) -> Self:
        """Train on series that need not fit in memory.

        Under torch.distributed, every worker calls this and ends with the same model.

        Args:
            collection: The series, read by row range.
            progress: Called with the steps done and the steps planned.
            save_checkpoint: Called now and then with the state of the run.
            checkpoint: Such a state, to resume from.
            marks: The series that have marks.
        """
        settings, device = self._settings(), choose_device(self.device)
        resumed = Checkpoint.from_bytes(checkpoint) if checkpoint else None
        seed = parallel.from_first_worker(
            lambda: int(check_random_state(self.random_state).randint(2**31))
        )
        if resumed and settings.random_state is None:
            seed = resumed.seed
        reader = BlockReader(collection, seed, labelled=not self.n_clusters)
        if (settings.n_clusters or len(reader.labels)) < 2 or self.reference is not None:
            settings = replace(settings, classify=False)
        shown, spared = marks.split(len(collection)) if marks else (None, None)
        training = Training(
            reader, settings, self._recipe, self._reference(), shown, seed, device, resumed
        )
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
        self.baseline_ = calibration.baseline(self.aligner_, reader, self._recipe.fit)
        self.history_, self.recipe_ = training.history(), asdict(self._recipe)
        self.provenance_: dict[str, Any] = {}
        # With too few marks to hold any out, marked series are trained on even in held-out rows.
        seen = shown.rows[is_held_out(shown.rows, len(collection))].tolist() if shown else []
        self.hold_out_: dict[str, Any] = {"scattered": True, "but": seen}
        self.marks_ = shown.places(self.warps(shown.series)) if shown else {}
        self.mark_errors_ = spared.errors(self.locate(spared.series)) if spared else {}
        return self._seal()

    def transform(self, X: Any) -> np.ndarray:
        """The aligned series, in the input's units, on the template's samples."""
        series = self._parse(X)
        (aligned,) = self._map(lambda *batch: self.aligner_(*batch)[:1], series)
        return aligned if series.has_channel_axis else aligned[:, 0]

    def warps(self, X: Any) -> np.ndarray:
        """The warps gamma (series, T), such that aligned[i](s) = X[i](gamma[i](s))."""
        return self._map(lambda *batch: self.aligner_.warps(*batch)[0], self._parse(X))[0]

    def intermediate_warps(self, X: Any) -> np.ndarray:
        """The warp after each residual block, as (series, block, T). The last is `warps(X)`."""
        series = self._parse(X)
        n_blocks = len(self.aligner_.network.blocks)
        stages = self._map(lambda x, lengths: self.aligner_.warps(x, lengths, n_blocks)[0], series)
        return np.stack(stages, 1)

    def predict(self, X: Any) -> np.ndarray:
        """The label of the nearest template; the first label where there is nothing to compare."""
        (index,) = self._map(lambda *batch: self.aligner_.describe(*batch)[2:3], self._parse(X))
        return self.classes_[index.clip(0)]

    def align(self, X: Any, lengths: np.ndarray | None = None) -> Alignment:
        """Every result of one pass: the aligned series, warps, distances, status and fit.

        Args:
            X: The series.
            lengths: Each one's samples before its padding, if known. This saves finding them.
        """
        series = self._parse(X)
        return Alignment(*self._map(self.aligner_.describe, series, lengths))

    def locate(self, X: Any) -> dict[str, np.ndarray]:
        """Where each mark lies in each series, in its own samples; NaN where it has no shape."""
        series = self._parse(X)
        if not self.marks_:
            raise ValueError("This model has no marks: give some to fit, as marks={name: samples}.")
        places = torch.tensor([list(self.marks_.values())])
        (found,) = self._map(lambda x, lengths: [self.aligner_.locate(x, lengths, places)], series)
        return dict(zip(self.marks_, found.T.astype(float), strict=True))

    def held_out(self, rows: ArrayLike) -> np.ndarray:
        """Whether each of these rows of the training collection was kept out of training."""
        spared = is_held_out(
            np.asarray(rows), self.n_series_, scattered=self.hold_out_["scattered"]
        )
        return spared & ~np.isin(rows, self.hold_out_["but"])

    def anchor_to(self, previous: ResNetTW, X: Any) -> Self:
        """Move to the time axis of `previous`, judged on X, so that landmarks keep their times."""
        aligner, before = self.aligner_, previous.align(X)
        usable = before.status == OK
        (knots,) = self._map(lambda *batch: aligner.knots(*batch)[-1:], self._parse(X))
        ours, theirs = (
            to_tensor(w[usable].mean(0, dtype=float), aligner.device) for w in (knots, before.warp)
        )
        wanted = interpolate(theirs[None, None], identity(self.template_length_, theirs)[None])
        moved = calibration.retime(aligner, ours, wanted[0, 0])
        places = invert(moved, moved.new_tensor([list(self.marks_.values())]))[0]
        self.marks_ = dict(zip(self.marks_, places.tolist(), strict=True))
        return self._seal()

    @property
    def templates_(self) -> np.ndarray:
        """(class, channel, T): the plain mean of each class's aligned training series."""
        return self.aligner_.templates.cpu().numpy().copy()

    @property
    def scale_(self) -> np.ndarray:
        """Each channel's standard deviation in training."""
        return self.aligner_.scale[:, 0].cpu().numpy().copy()

    @property
    def template_length_(self) -> int:
        return self.aligner_.shape.length

    @property
    def n_channels_(self) -> int:
        return len(self.aligner_.scale)

    @property
    def fingerprint(self) -> str:
        """A hash of everything that decides this model's results."""
        return self.fingerprint_

    @property
    def separates_labels(self) -> bool:
        """Whether training pulled the classes apart, so that they can no longer be compared."""
        several = len(self.classes_) > 1 and self.reference is None
        return several and self._settings().labels_shape_the_loss

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `model.json` and `weights.safetensors` into `folder`."""
        # The device is where the model runs, not part of it.
        settings = {
            name: value for name, value in asdict(self._settings()).items() if name != "device"
        }
        description = {
            "settings": settings,
            "architecture": asdict(self.aligner_.shape),
            "classes": to_json(self.classes_),
            **{name: getattr(self, f"{name}_") for name in SAVED},
        }
        tensors = self.aligner_.state_dict()
        if (reference := self._reference()) is not None:
            tensors["reference"] = reference[0]
        persistence.write(folder, description, tensors)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote, in this release or an earlier one."""
        description, tensors = persistence.read(folder)
        reference = tensors.pop("reference").numpy() if "reference" in tensors else None
        model = cls(**description["settings"], reference=reference)
        n_classes, n_channels, _ = tensors["templates"].shape
        shape, n_shapes = (
            Architecture(**description["architecture"]),
            len(tensors["likeness.means"]),
        )
        model.aligner_ = Aligner(shape, n_channels, n_classes, model.max_shift, n_shapes)
        model.aligner_.requires_grad_(False).load_state_dict(tensors)
        model.classes_ = np.array(**description["classes"])
        for name in SAVED:
            setattr(model, f"{name}_", description[name])
        return model

    def __getstate__(self) -> dict[str, Any]:
        """Move the weights to the CPU, so that a model from a GPU unpickles without one."""
        state = dict(super().__getstate__())
        if "aligner_" in state and self.aligner_.device != CPU:
            state["aligner_"] = deepcopy(self.aligner_).cpu()
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.required = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _seal(self) -> Self:
        """Compute the fingerprint. It is saved, since stores identify their model by it."""
        aligner, window = self.aligner_, self.window_ if self.fixed_window else None
        described = [to_json(self.classes_), asdict(aligner.shape), window, aligner.max_shift]
        content = persistence.serialise(aligner.state_dict()) + json.dumps(described).encode()
        self.fingerprint_ = hashlib.sha256(content).hexdigest()[:32]
        return self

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

        device = choose_device(self.device)
        if self.aligner_.device != device:
            self.aligner_.to(device)
        return map_batches(function, series, lengths_of, self.template_length_, device)

"""Match a store's channels to a model's, by name and by unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tw_storage import SeriesStore, StoreError
from tw_storage.toolkit.base import listed
from tw_storage.toolkit.stores import converted, match

if TYPE_CHECKING:
    from tw_model import ResNetTW

NO_NAME = "c|ch|chan|channel|col|column|dim|dimension|feature|signal|var|x"


@dataclass(frozen=True)
class ModelChannels:
    order: np.ndarray
    """For each channel of the model, its position in the store."""
    units: dict[int, tuple[str, str]]
    """The store's unit and the model's, for each of the model's channels in which they differ."""

    @classmethod
    def of(cls, store: SeriesStore, model: ResNetTW) -> ModelChannels:
        order, units = _order(store, model), {}
        for at, trained in enumerate(model.provenance_.get("units", ())):
            name = store.channels[order[at]]
            if trained and (own := store.units.get(name, trained)) != trained:
                converted(np.empty(0), own, trained, f"{store.location}: {name}")
                units[at] = own, trained
        return cls(order, units)

    def to_model(self, signal: np.ndarray) -> np.ndarray:
        if self._is_same:
            return signal
        signal = signal[:, self.order]
        for at, (own, trained) in self.units.items():
            signal[:, at] = converted(signal[:, at], own, trained, "")
        return signal

    def to_store(self, signal: np.ndarray) -> np.ndarray:
        if self._is_same:
            return signal
        signal = signal[:, self.order.argsort()]
        for at, (own, trained) in self.units.items():
            signal[:, self.order[at]] = converted(signal[:, self.order[at]], trained, own, "")
        return signal

    def scales(self, model: ResNetTW) -> np.ndarray:
        """The model's scale of each channel, in the store's order and units."""
        zero_and_scale = np.stack([0 * model.scale_, model.scale_])
        return np.diff(self.to_store(zero_and_scale), axis=0)[0]

    @property
    def _is_same(self) -> bool:
        return not self.units and bool((np.diff(self.order) > 0).all())


def _order(store: SeriesStore, model: ResNetTW) -> np.ndarray:
    trained, found = model.provenance_.get("channels", ()), store.channels
    if len(found) != model.n_channels_:
        raise StoreError(
            f"{store.location} has {len(found)} channels, and the model has {model.n_channels_}"
        )
    if not (_are_named(trained) and _are_named(found)) and sorted(trained) != sorted(found):
        return np.arange(len(found))
    own = [match(name, found) for name in trained]
    if {*own} != {*found}:
        raise StoreError(
            f"{store.location} has the channels {listed(found)}, and the model has "
            f"{listed(trained)}: if they are the same, ingest with --rename OLD=NEW"
        )
    return np.array([found.index(name) for name in own])


def _are_named(channels: Sequence[str]) -> bool:
    """Whether the channels have real names. Those like 0 or dim_0 are matched by position."""
    return not all(re.fullmatch(rf"(?i)({NO_NAME})?[ _]?{at}", n) for at, n in enumerate(channels))

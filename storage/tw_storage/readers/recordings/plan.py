"""Decide once how some recordings are cut."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ...errors import InputError, listed
from ...options import ReadOptions
from .. import names
from ..samples import Events, Recordings
from .at_events import AtEvents, until_next
from .cuts import Cutter, Whole
from .events import read_events
from .periods import ByPeriod

BEAT_WINDOW = (0.25, 0.45)
"""Seconds before and after the R peak, which hold the P and the T wave."""


def plan_cuts(recordings: Recordings, options: ReadOptions) -> Cutter:
    if options.period:
        return ByPeriod(recordings, options.period, options.closed)
    file, are_beats, found = recordings.like.file, recordings.are_beats, ""
    if options.find_cycles:
        from .rhythm.finding import find_cycles

        cycles = find_cycles(recordings, options.cycle_length)
        events, are_beats, found = cycles.events, cycles.are_beats, cycles.description
    elif options.events:
        events = read_events(options.events, recordings, options)
    elif recordings.events and (are_beats or options.is_cut):
        events = {file: recordings.events}
    elif options.is_cut or are_beats:
        raise InputError(f"{file}: has no events to cut at; give --events or --find-cycles")
    else:
        options.refuse(file, "a recording that is not cut", "between_beats")
        return Whole(recordings, _offer(recordings.events))

    window = options.window or (BEAT_WINDOW if are_beats and not options.between_beats else None)
    if are_beats:
        # End each beat at the next of any kind, before --event filters them.
        events = {k: v if v.until is not None else until_next(v) for k, v in events.items()}
    events = _chosen(events, options.event, options.events or file)
    if window:
        how = "from {:g} before to {:g} after each event".format(*window)
    elif any(own.until is not None and pd.notna(own.until).any() for own in events.values()):
        how = "from each to the next" if are_beats or found else "from each event to its end"
    else:
        by_label = bool(options.event) and options.event != ("all",)
        events = {name: until_next(own, by_label) for name, own in events.items()}
        how = f"from each event to the next{' of its kind' * by_label}"
    return AtEvents(recordings, events, window, f"{found}cut {how}")


def _chosen(events: Mapping[str, Events], kinds: tuple[str, ...], file: str) -> dict[str, Events]:
    if not kinds or kinds == ("all",):
        return dict(events)
    labelled = {name: replace(own, labels=_kinds(own, file)) for name, own in events.items()}
    present = Counter(label for own in events.values() for label in _kinds(own, file))
    # Match one-letter beat codes exactly, since 'a' and 'A' are different beats.
    wanted = [kind if len(kind) == 1 else names.match(kind, present) for kind in kinds]
    if not any(kind in present for kind in wanted):
        raise InputError(
            f"{file}: --event names {listed(kinds)}, but the events are {listed(present)}"
        )
    return {
        name: own[np.isin(_kinds(own, file), np.array(wanted, object))]
        for name, own in labelled.items()
    }


def _kinds(events: Events, file: str) -> np.ndarray:
    """Each event's kind: its label, or else its only text column, such as left or right foot."""
    texts = [column for column in events.columns.values() if column.dtype == object]
    if events.labels is None and len(texts) != 1:
        raise InputError(f"{file}: --event needs a column 'label' that names each event's kind")
    return texts[0] if events.labels is None else events.labels


def _offer(events: Events | None) -> str:
    if not events or events.labels is None:
        return ""
    kinds = [f"{kind} ({count:,})" for kind, count in Counter(events.labels).most_common()]
    return f"not cut; --event NAME or --event all cuts at: {listed(kinds)}"

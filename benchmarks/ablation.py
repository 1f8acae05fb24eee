"""What each part of the method earns: the errors with that part alone removed. One seed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tw_model import ResNetTW
from tw_model.recipe import Distortion

from .cores import on_each_core
from .generated import landmark_error
from .landmarks import NOISE, split
from .marked_sets import SETS, load
from .marks import fit
from .table import Row

STEPS = 1_000
UNCHANGED = Distortion(0, 0, 0)
TOGETHER = "noise, borrowed residuals and varying gain"
REMOVALS: dict[str, dict[str, Any]] = {
    "nothing": {},
    "activity, in the search": {"search.evidence": (0, 0.56, 0.24), "search.gentle_rounds": 0},
    "slopes, in the search": {"search.evidence": (0.4, 0, 0.24)},
    "envelopes, in the search": {"search.evidence": (0.4, 0.56, 0)},
    "the search's gentle start": {"search.gentle_rounds": 0},
    "inverted waves, in the search": {"search.inverted_odds": 0},
    "respacing the search's states": {"search.respacing_rounds": ()},
    "the search's weight in refinement": {"refinement.search_weight": 0.02},
    "the sharp refinement steps": {"refinement.sharp_steps": 0},
    "distorted copies": {"augmentation.copies": UNCHANGED},
    "warps of synthetic series": {"augmentation.synthetic": UNCHANGED},
    "added noise": {"augmentation.noise": 0},
    "added drift": {"augmentation.drift": 0},
    "borrowed residuals": {"augmentation.borrowed": 0},
    "varying gain": {"augmentation.gain": 0},
    TOGETHER: {f"augmentation.{name}": 0 for name in ("noise", "borrowed", "gain")},
    "the early blocks' error": {"timing.early_blocks": 0.01},
    "the weight of flat parts": {"timing.flat_parts": 0, "timing.flat_parts_by_variety": 0},
    "the larger network": {"varied_from": 1.0},
}
# Every part is removed in the first two cases. The others are for parts that show no gain there.
CASES: dict[Any, list[str]] = {
    "LUDB, lead II": list(REMOVALS),
    ("mixed", 128, "large", NOISE): list(REMOVALS),
    "QTDB": [
        *("nothing", "the search's gentle start", "warps of synthetic series"),
        *("added noise", "borrowed residuals", "varying gain", TOGETHER),
    ],
    ("mixed", 128, "large", 0): [
        "nothing",
        "the sharp refinement steps",
        "warps of synthetic series",
    ],
    ("peaks", 64, "large", NOISE): ["nothing", "envelopes, in the search"],
    ("peaks", 2048, "large", NOISE): ["nothing", "respacing the search's states"],
}


def rows(data: Path) -> Iterator[Row]:
    jobs = [(data, part, case) for case, parts in CASES.items() for part in parts]
    for (_, part, case), error in zip(jobs, on_each_core(error_without, jobs), strict=True):
        yield Row(f"error on {case} without {part}", error)


def error_without(data: Path, part: str, case: Any) -> float:
    """The mark error on a real set, which is named, or the landmark error on a generated one."""
    model = ResNetTW(steps=STEPS if case in SETS else None)
    for path, value in REMOVALS[part].items():
        model._recipe = _changed(model._recipe, path, value)
    if case in SETS:
        train, test = load(data, case)
        return test.error(test.carry(fit(train, 0, 0, model), model.warps(test.signal)))
    known, unseen = split(*case)
    model.fit(known.series)
    return landmark_error(known, model.warps(known.series), unseen, model.warps(unseen.series))


def _changed(values: Any, path: str, value: Any) -> Any:
    name, _, rest = path.partition(".")
    return replace(
        values, **{name: _changed(getattr(values, name), rest, value) if rest else value}
    )

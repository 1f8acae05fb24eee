"""Whether `compare` keeps its error rate, tells height from delay, and agrees with spm1d."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

import tw_storage as tw

from .queries import build
from .stages import aligned_store
from .table import Row

NULL_STUDIES, EFFECT_STUDIES = 200, 40

_TIME = np.linspace(0, 1, 64)
_CENTRES, _WIDTHS, _HEIGHTS = (0.25, 0.5, 0.75), (0.05, 0.04, 0.06), (0.6, 1.0, -0.5)
_DESIGNS = {
    "12 and 12 subjects": {},
    "8 subjects of 3 cycles, 24 of 40": {"sizes": (8, 24), "cycles": (3, 40)},
    "12 subjects, before and after": {"paired": True},
}
_EFFECTS = {"amplitude": {"height": 1.4}, "timing": {"delay": 0.05}}


def rows(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        yield from simulated(Path(scratch, "simulated"))
        for name in "Besier2009-vastus", "SimulatedA", "SimulatedB":
            ds = aligned_store(data / "curves" / f"{name}.csv", Path(scratch, name))
            yield from beside_spm1d(name, ds)
        yield speed(tw.open_aligned(build(Path(scratch), 1_000_000, n_subjects=1000)))


def study(
    random: np.random.Generator,
    sizes: tuple[int, int] = (12, 12),
    cycles: tuple[int, int] = (30, 30),
    paired: bool = False,
    height: float = 1.0,
    delay: float = 0.0,
) -> dict[str, np.ndarray]:
    """Three waves whose heights and times differ between subjects, and again between cycles."""
    visit = np.repeat(np.arange(sum(sizes)), np.repeat(cycles, sizes))
    second = (visit >= sizes[0])[:, None]
    subject = visit % sizes[0] if paired else visit

    def varied(spread: float) -> np.ndarray:
        own = random.normal(0, spread, (2, sum(sizes), 3))
        return own[0, subject] + own[1, visit] / 2 + random.normal(0, spread, (len(visit), 3))

    centres = _CENTRES + varied(0.015) + delay * second
    heights = _HEIGHTS * np.exp(varied(0.1)) * height**second
    waves = np.exp(-(((_TIME[:, None] - centres[:, None]) / _WIDTHS) ** 2) / 2)
    signal = (waves * heights[:, None]).sum(axis=-1) + random.normal(0, 0.03, waves.shape[:2])
    return {"signal": signal.astype(np.float32), "subject": subject, "cohort": second[:, 0]}


def simulated(folder: Path) -> Iterator[Row]:
    """All studies go through one model, which is trained on their series without the cohorts."""
    random = np.random.default_rng(0)
    plan = [(name, design) for name, design in _DESIGNS.items() for _ in range(NULL_STUDIES)]
    plan += [(name, effect) for name, effect in _EFFECTS.items() for _ in range(EFFECT_STUDIES)]
    studies = [study(random, **options) for _, options in plan]
    ds = aligned_store({k: np.concatenate([s[k] for s in studies]) for k in studies[0]}, folder)

    rejected: dict[str, list[list[bool]]] = {}
    stops = np.cumsum([len(each["signal"]) for each in studies])
    for (name, _), start, stop in zip(plan, [0, *stops], stops, strict=False):
        found = tw.compare(ds.isel(series=slice(start, stop)), "cohort", unit="subject")
        rejected.setdefault(name, []).append([found[f"p_{a}"].item() <= 0.05 for a in _EFFECTS])
    for name, outcomes in rejected.items():
        for aspect, share in zip(_EFFECTS, np.mean(outcomes, axis=0), strict=True):
            detail = f"{len(outcomes)} studies"
            if name in _DESIGNS:
                yield Row(
                    f"compare: null, rejects in {aspect}",
                    share,
                    f"{detail} of {name}",
                    ("<=", 0.08),
                )
            else:
                yield Row(f"compare: a difference in {name}, found in {aspect}", share, detail)


def beside_spm1d(name: str, ds: xr.Dataset) -> Iterator[Row]:
    from spm1d.stats import nonparam

    found, student = (
        tw.compare(ds, "label", robust=robust).isel(pair=0, channel=0) for robust in (True, False)
    )
    in_first = ds.label.values == found["first"].item()
    # A warp's ends are fixed, and spm1d cannot test what does not vary.
    for aspect, curves, inner in (
        ("amplitude", ds.aligned.values[:, 0], slice(None)),
        ("timing", ds.warp.values, slice(1, -1)),
    ):
        np.random.seed(0)  # noqa: NPY002 (spm1d draws from the global generator.)
        curves = curves[:, inner].astype(float)
        theirs = nonparam.ttest2(curves[in_first], curves[~in_first])
        iterations = 10_000 if theirs.nPermUnique > 10_000 else -1
        theirs = theirs.inference(0.05, two_tailed=True, iterations=iterations)
        t, beyond = found[f"{aspect}_t"].values[inner], abs(theirs.z) > np.max(theirs.zstar)
        detail = f"{beyond.sum()} points differ for spm1d"
        for option, ours in {"by default": found, "without robust": student}.items():
            differs = ours[f"{aspect}_p"].values[inner] <= 0.05
            p, disputed = ours[f"p_{aspect}"].item(), np.sum(differs != beyond)
            detail += f"; {option}, {disputed} disagree, and p = {p:.2g}"
        gap = np.nanmax(abs(t - theirs.z))
        yield Row(f"compare: {name}, {aspect}, t off spm1d's by", gap, detail, ("<=", 1e-6))


def speed(ds: xr.Dataset) -> Row:
    ds = ds.assign(cohort=ds.subject.compute() % 2)
    ours = _cpu_seconds(lambda: tw.compare(ds, "cohort", unit="subject"))
    average = _cpu_seconds(lambda: tw.average(ds, "subject"))
    detail = f"{ours:.2f} s against {average:.2f} s; {ds.sizes['series']:,} series in 1,000 units"
    return Row("compare: CPU time / the grouped average's", ours / average, detail, ("<=", 2))


def _cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start

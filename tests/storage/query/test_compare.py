from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import tw_storage as tw
from tests.storage.query.studies import TIME, bend, dataset, smooth_noise
from tests.storage.stores import small_shards
from tw_storage.query import independent_units
from tw_storage.query.permutation import contrast

pytestmark = pytest.mark.filterwarnings("ignore:Precision loss")


@pytest.fixture(autouse=True)
def several_blocks():
    """These studies are larger than the other queries' cases, so they keep whole blocks."""


def study(seed=0, n_subjects=24, n_groups=2, height=0.0, delay=0.0, longer=0.0, **columns):
    """Five cycles of each subject. The second cohort has the effects."""
    random = np.random.default_rng(seed)
    subject = np.arange(n_subjects).repeat(5)
    second = subject % n_groups == 1
    aligned = smooth_noise(random, n_subjects, 2)[subject] + smooth_noise(random, len(subject), 2)
    aligned[second, 1, 8:13] += height
    warp = bend(random.normal(0, 0.01, n_subjects)[subject] + delay * second)
    duration = random.normal(1, 0.05, n_subjects)[subject] + longer * second
    cohort = np.array([*"xyz"], object)[subject % n_groups]
    return dataset(aligned, warp, duration, subject=subject, cohort=cohort, **columns)


def run_contrast(first, second, random, paired=False, permutations=199, **more):
    options = {"precision": 1e-6, "alpha": 0.05, "permutations": permutations, "random": random}
    return contrast(first, second, paired=paired, **options, **more)


@pytest.mark.parametrize("paired", [False, True])
def test_statistics_on_a_store_equal_scipy(case, paired, monkeypatch):
    small_shards(monkeypatch)
    group = case.sober if paired else case.subject > 5
    ds = case.ds.assign(arm=("series", group))
    found = tw.compare(ds, "arm", unit="subject", permutations=99).isel(pair=0)

    flat = pd.DataFrame(case.aligned.reshape(len(group), -1), dtype=float)[case.ok]
    means = flat.groupby([group[case.ok], case.subject[case.ok]]).mean()
    first, second = means.loc[False], means.loc[True]
    if paired:
        first, second = first.align(second, "inner")
    test = (stats.ttest_rel if paired else stats.ttest_ind)(first, second, nan_policy="omit")
    assert (found.paired, found.n_first, found.n_second) == (paired, len(first), len(second))
    tested = found.amplitude_t.notnull().values.ravel()
    assert tested.mean() > 0.8
    assert_allclose(found.amplitude_t.values.ravel()[tested], test.statistic[tested], rtol=1e-5)


def test_p_values_equal_those_of_all_relabellings():
    random = np.random.default_rng(0)
    curves = smooth_noise(random, 10) + 2.5 * (np.arange(10) < 5)[:, None]
    splits = [np.isin(range(10), first) for first in combinations(range(10), 5)]
    wanted = []
    for equal in True, False:
        p = np.array(
            [stats.ttest_ind(curves[s], curves[~s], equal_var=equal).pvalue for s in splits]
        )
        wanted.append((p.min(1)[:, None] <= p[0] * (1 + 1e-9)).mean(0))
    found = run_contrast(curves[:5], curves[5:], random, permutations=20_000)

    assert_allclose(found.p, np.max(wanted, axis=0), atol=0.012)
    student = run_contrast(curves[:5], curves[5:], random, False, 20_000, equal_variances=True)
    assert_allclose(student.p, wanted[0], atol=0.012)
    pooled = np.sqrt((curves[:5].var(0, ddof=1) + curves[5:].var(0, ddof=1)) / 2)
    assert_allclose(found.effect, found.difference / pooled * (1 - 3 / 31))


@pytest.mark.parametrize(
    ("sizes", "spread", "paired"),
    [((10, 10), 1, False), ((10, 30), 2.5, False), ((30, 10), 2.5, False), ((12, 12), 2, True)],
)
def test_errors_and_bands_keep_their_level(sizes, spread, paired):
    random, rejected, missed = np.random.default_rng(0), [], []
    for _ in range(600):
        first, second = np.split(smooth_noise(random, sum(sizes)), [sizes[0]])
        first = np.where(random.random(first.shape) < 0.05, np.nan, spread * first)
        rejected.append(run_contrast(first, second, random, paired).p.min() <= 0.05)
        shifted = run_contrast(first + 5, second, random, paired)
        missed.append(((shifted.lower > 5) | (shifted.upper < 5)).any())
        assert (shifted.p[shifted.lower > 0] <= 0.05).all()
    # Only groups that are alike in spread too can be relabelled exactly.
    assert np.mean(rejected) <= (0.07 if paired or spread == 1 else 0.1)
    assert np.mean(missed) <= 0.08


@pytest.mark.parametrize(
    ("effect", "aspect"),
    [({"height": 6}, "amplitude"), ({"delay": 0.04}, "timing"), ({"longer": 0.2}, "duration")],
)
def test_each_effect_is_found_in_its_own_aspect(effect, aspect):
    found = tw.compare(study(**effect), "cohort", unit="subject", permutations=999)
    (row,) = tw.stretches(found).to_dict("records")

    assert (found.p_amplitude < 0.05, found.p_timing < 0.05) == (
        aspect == "amplitude",
        aspect != "amplitude",
    )
    assert (row["first"], row["second"], row["aspect"]) == ("x", "y", aspect)
    assert row["upper"] < 0
    if aspect == "amplitude":
        assert (row["channel"], row["from"], row["to"]) == ("b", TIME[8], TIME[12])
    if aspect != "timing":
        assert row["lower"] < -sum(effect.values()) < row["upper"]


def test_what_alignment_leaves_of_a_delay_is_no_difference_in_amplitude():
    random, arm = np.random.default_rng(0), np.arange(24) % 2
    delay = random.normal(0.08 * arm, 0.01)
    waves = np.exp(-(((TIME - 0.5 - delay[:, None] / 10) / 0.15) ** 2))[:, None]
    ds = dataset(waves + random.normal(0, 0.005, waves.shape), bend(delay), arm=arm)

    assert tw.compare(ds, "arm", robust=False, permutations=199).p_amplitude < 0.05
    assert tw.compare(ds, "arm", permutations=199).p_amplitude > 0.05
    taller = ds.assign(aligned=ds.aligned * (1 + 0.03 * ds.arm))
    assert tw.compare(taller, "arm", permutations=199).amplitude_p[0, 0, 10] < 0.05


def test_more_cycles_of_the_same_subjects_add_no_evidence():
    ds = study()
    tenfold = ds.isel(series=np.tile(ds.series, 10)[::-1])
    found = tw.compare(ds, "cohort", permutations=199)
    assert found.attrs["unit"] == "subject"
    xr.testing.assert_allclose(tw.compare(tenfold, "cohort", permutations=199), found, atol=1e-6)
    assert tw.compare(ds, "cohort", unit="series_id", permutations=199).n_first == 60


def test_only_the_pairs_with_the_odd_group_differ():
    found = tw.compare(study(n_subjects=36, n_groups=3, height=6), "cohort", permutations=999)
    assert list(found.pair.values) == ["x vs y", "x vs z", "y vs z"]
    assert list(found.amplitude_p.min(["channel", "time"]) <= 0.05) == [True, False, True]
    assert found.p_amplitude == pytest.approx(3 / 1000)


def test_visits_are_paired_within_subjects():
    random, subject = np.random.default_rng(0), np.arange(25) // 2
    after = np.arange(25) % 2
    aligned = 10 * smooth_noise(random, 13, 1)[subject] + 0.1 * smooth_noise(random, 25, 1)
    ds = dataset(aligned + after[:, None, None], subject=subject, after=after)
    found = tw.compare(ds, "after", permutations=999)

    assert (found.paired, found.n_first, found.n_unpaired) == (True, 12, 1)
    assert (found.amplitude_p < 0.01).all()
    # The durations differ only by rounding, which grows with the start.
    assert found.p_timing == 1
    assert tw.compare(ds, "after", unit="series_id", permutations=999).p_amplitude > 0.5


def test_groups_that_do_not_vary_still_differ():
    cohort = np.arange(16) % 2
    found = tw.compare(dataset(np.ones((16, 1, 21)), duration=1.0 + cohort, arm=cohort), "arm")
    assert (found.p_amplitude, found.p_timing) == (1, pytest.approx(0, abs=0.002))


def test_very_many_units_are_sampled_whole(monkeypatch):
    monkeypatch.setattr(independent_units, "SAMPLE_VALUES", 1)
    found = tw.compare(study(n_subjects=600, height=1), "cohort", permutations=99)
    assert (found.sampled, found.n_first, found.n_second) == (1, 101, 101)
    assert found.p_amplitude == pytest.approx(0.01)


def test_labels_that_the_model_separated_are_refused_under_any_name():
    ds = study(classify=True)
    ds = ds.assign(label=ds.cohort, sex=ds.subject // 2 % 2)
    for by in "label", "group", "cohort":
        with pytest.raises(tw.InputError, match="trained to tell the labels apart"):
            tw.compare(ds, by)
    assert tw.compare(ds, "sex", permutations=99).n_first == 12

    ds.attrs = {name: value for name, value in ds.attrs.items() if name != "classify"}
    assert tw.compare(ds, "label", permutations=99).n_first == 12
    with pytest.raises(tw.InputError, match="trained to tell the labels apart"):
        tw.compare(ds.assign(predicted=ds.label), "label")


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("cohrot", {}, "the columns are"),
        ("cohort", {"unit": "person"}, "the columns are"),
        ("cohort", {"unit": "cohort"}, "name the units"),
        ("cohort", {"unit": "length"}, "only one length is in both"),
        ("cohort", {"alpha": 5}, "alpha must be"),
        ("length", {}, "nothing to compare"),
        ("label", {}, "no aligned series has both"),
        ("start", {}, "more than 24 values"),
        ("predicted", {}, "differ in any data"),
        ("group", {}, "differ in any data"),
    ],
)
def test_a_faulty_comparison_is_named(by, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.compare(study(), by, **options)


def test_a_small_alpha_gets_enough_permutations_for_every_pair():
    found = tw.compare(study(n_groups=3), "cohort", unit="subject", alpha=0.001, permutations=999)
    assert found.sizes["pair"] / (found.permutations + 1) <= 0.001

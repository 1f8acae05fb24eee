"""The code in the walk-throughs runs as it is printed, and finds what was put into the data."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {}
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.S):
            if language == "python":
                exec(code, names)
            else:
                for line in code.splitlines():
                    cli(*shlex.split(line)[1:])
        return SimpleNamespace(**names)

    return run


def test_heartbeats_to_intervals(follow):
    found = follow("heartbeats.md")
    beats, true_qt = pd.read_csv("qt.csv"), np.reshape(found.true_qt, (40, 20))
    unmarked = slice(400, None)
    assert np.abs(beats.qrs_onset_to_t_end - found.true_qt)[unmarked].mean() < 0.006
    assert beats.fits.mean() > 0.9
    assert np.abs(found.qt - np.median(true_qt, axis=1)).mean() < 0.006
    assert found.typical.own_time.units == "seconds"
    page = Path("report.html").read_text()
    onset = re.search(r"<td>qrs_onset</td><td[^>]*>[\d.]+</td><td[^>]*>([\d.]+)<", page)
    assert "Mean time, in milliseconds" in page
    assert float(onset[1]) == pytest.approx(250 - 45, abs=6)
    assert page.count("one series for each record") == 2
    assert found.t_top == pytest.approx(0.25 + true_qt.mean(axis=1).max() - 0.105, abs=0.008)


def test_strides_to_a_comparison_of_cohorts(follow):
    walk = follow("strides.md")
    assert max(walk.found.p_amplitude, walk.found.p_timing) < 0.01 < 0.05 < walk.found.duration_p
    assert 0 < walk.band[0] < 12 < walk.band[1]
    assert (walk.flexion, walk.delay) == pytest.approx((12, -0.04), rel=0.3)
    assert set(pd.read_csv("stretches.csv").aspect) == {"amplitude", "timing"}
    assert "Comparison by cohort" in Path("report.html").read_text()


def test_a_long_table_to_averages_and_outliers(follow):
    found = follow("long-table.md")
    assert found.peak.to_dict() == pytest.approx({"Lyon": 70, "Oslo": 60}, abs=1.5)
    assert (found.too_hot, found.too_late) == (["B007"], ["B042"])
    assert list(found.days.n_series) == [4] * 7
    np.testing.assert_allclose(pd.read_csv("sites.csv").average, found.sites.average.values.ravel())

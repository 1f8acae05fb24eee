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
    for qt in found.qt, pd.read_csv("qt.csv").q_to_t_end, pd.read_parquet("qt.parquet").q_to_t_end:
        assert np.abs(qt - found.true_qt).mean() < 0.006


def test_a_long_table_to_averages_and_outliers(follow):
    found = follow("long-table.md")
    assert found.peak.to_dict() == pytest.approx({"Lyon": 70, "Oslo": 60}, abs=1.5)
    assert (found.too_hot, found.too_late) == (["B007"], ["B042"])
    assert list(found.days.n_series) == [4] * 7
    np.testing.assert_allclose(pd.read_csv("sites.csv").average, found.sites.average.values.ravel())

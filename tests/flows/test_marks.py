"""Marks and fit, from the command line to the queries and the report."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tw_storage as tw
from tests.flows.beats import marked_peaks
from tw_flows.config import AlignConfig, PipelineConfig, TrainConfig
from tw_flows.models import load_model
from tw_flows.stages.align import align
from tw_flows.stages.report import report
from tw_flows.stages.train import train
from tw_model import Settings

SIGNAL, TRUTH = marked_peaks(200)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    given = TRUTH.where(np.random.default_rng(0).random(TRUTH.shape) < 0.6)
    tw.ingest(
        {"signal": SIGNAL, **{name: given[name].to_numpy() for name in given}}, folder / "series"
    )
    config = TrainConfig(marks=("late", "early"), model=Settings(steps=150))
    train(folder / "series", folder / "model", config)
    align(folder / "series", folder / "model", folder / "aligned", AlignConfig())
    return folder


def add(folder, tmp_path, signal):
    """Align the series that the model was trained on, and more."""
    shutil.copytree(folder / "series", tmp_path / "series")
    tw.ingest({"signal": signal}, tmp_path / "series")
    return align(tmp_path / "series", folder / "model", tmp_path / "aligned", AlignConfig())


def test_events_need_no_numbers_and_agree_with_the_model(cli, folder, tmp_path):
    cli("query", "events", folder / "aligned", "--out", tmp_path / "events.csv")
    events, model = pd.read_csv(tmp_path / "events.csv"), load_model(folder / "model")
    for name, positions in model.locate(SIGNAL).items():
        assert_allclose(events[f"{name}_sample"], positions, atol=1e-2)
    assert (events.early_to_late - (TRUTH.late - TRUTH.early)).abs().mean() < 1
    assert_array_equal(events.fits, model.align(SIGNAL).fits)

    header = cli("query", "events", folder / "aligned", "start=0", "late").split("\n")[0]
    assert header.split()[-2:] == ["start_to_late", "fits"]
    assert "no mark 'lat', only late, early" in cli(
        "query", "events", folder / "aligned", "lat", status=1
    )


def test_the_report_gives_the_error_on_unseen_marks(folder):
    report(folder / "aligned", folder / "report.html")
    errors = load_model(folder / "model").mark_errors_
    assert f'<td class="number">{errors["late"]:.2f}</td>' in (folder / "report.html").read_text()


def test_doubtful_marks_are_named_and_a_changed_table_trains_again(cli, folder, tmp_path):
    ids = tw.open_series(folder / "series").series_id.values
    marks, table = TRUTH[:12].assign(id=ids[:12]), tmp_path / "marks.csv"
    marks.loc[3, "late"], marks.loc[5, "late"] = 500, 1
    marks.to_csv(table, index=False)
    command = (
        "train",
        folder / "series",
        "--out",
        tmp_path / "model",
        "--steps",
        2,
        "--marks-table",
        table,
    )

    printed = cli(*command)
    assert f"1 series with marks outside the series, which are left out: {ids[3]}\n" in printed
    assert f"1 series with marks out of their usual order (early, late): {ids[5]}\n" in printed
    assert "Already trained" in cli(*command)
    marks[6:].to_csv(table, index=False)
    assert "Placed early, late from 6 marked series" in cli(*command, "--overwrite")

    marks.assign(late=4 * marks.late).to_csv(table, index=False)
    assert "most 'late' marks lie outside their series" in cli(*command, status=1)
    (TRUTH / 64).assign(id=ids).to_csv(table, index=False)
    assert "like seconds or shares" in cli(*command, status=1)
    assert "not in 'lat'" in cli(*command[:-2], "--marks", "early", "lat", status=1)


def test_a_pipeline_finds_its_table_beside_its_file(tmp_path):
    (tmp_path / "p.toml").write_text('inputs = ["a"]\nout = "b"\n[train]\nmarks_table = "m.csv"\n')
    assert PipelineConfig.load(str(tmp_path / "p.toml")).train.marks_table == f"{tmp_path}/m.csv"


def test_series_in_other_units_keep_their_warps_and_stay_out_of_averages(folder, tmp_path):
    add(folder, tmp_path, 1000 * SIGNAL[:50])
    before, ds = tw.open_aligned(folder / "aligned"), tw.open_aligned(tmp_path / "aligned")
    assert set(ds.status.values[200:]) == {"out_of_range"}
    assert_allclose(ds.average, before.average, atol=1e-6)
    assert_allclose(tw.average(ds).average, before.average, atol=1e-6)
    late = tw.to_series_time(ds).late_sample.values
    assert_allclose(late[200:], late[:50], atol=0.05)


@pytest.mark.parametrize(
    ("new", "finding"),
    [
        (marked_peaks(20, seed=1)[0], "timing"),
        (np.random.default_rng(0).normal(0, 0.3, (20, 64)), "misfit"),
        (1000 * SIGNAL[:20], "range"),
    ],
)
def test_a_few_added_series_are_judged_beside_the_many(folder, tmp_path, new, finding):
    summary = add(folder, tmp_path, new)
    verdict = report(tmp_path / "aligned", tmp_path / "report.html").verdict
    fitting = tw.select(tw.open_aligned(tmp_path / "aligned"), "fits = true").sizes["series"]

    assert f"{fitting} fit the model" in str(summary)
    assert (verdict.finding, verdict.added.n_warped) == (finding, 20)
    assert ("new series" in str(verdict)) == (finding != "timing")

import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tw_storage as tw
from tw_storage.query.tables import format_table

READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"series_id": str, "group": str}),
    "parquet": pd.read_parquet,
    "json": lambda path: pd.DataFrame(json.loads(path.read_text(), parse_constant=pytest.fail)),
}


@pytest.mark.parametrize("kind", READERS)
def test_a_table_has_a_row_for_each_value(dated, tmp_path, kind):
    tw.export(dated.ds[["series_id", "start", "aligned"]], path := tmp_path / f"out.{kind}")
    table = READERS[kind](path)

    assert list(table) == ["series_id", "channel", "time", "start", "aligned"]
    assert_allclose(table.aligned.to_numpy(float).reshape(dated.aligned.shape), dated.aligned)
    assert_array_equal(pd.to_datetime(table.start.unique()), dated.start)
    assert table.series_id[0] == "007"


@pytest.mark.parametrize("kind", READERS)
def test_bands_and_scores_get_a_column_each(dated, tmp_path, kind):
    averages, path = tw.average(dated.ds, quantiles=[0.1, 0.9]), tmp_path / f"out.{kind}"
    tw.export(averages, path)
    assert_allclose(
        READERS[kind](path)["band_0.9"].to_numpy(float), averages.band[1].values.ravel()
    )

    tw.export(modes := tw.principal_modes(dated.ds, count=2), path, overwrite=True)
    table = READERS[kind](path)
    assert list(table) == ["series_id", "label", "score_1", "score_2"]
    assert_allclose(table.score_2.to_numpy(float), modes.score[:, 1])


@pytest.mark.parametrize("kind", READERS)
def test_an_empty_result_is_an_empty_table(dated, tmp_path, kind):
    tw.export(tw.select(dated.ds, "subject > 99"), path := tmp_path / f"out.{kind}")
    assert READERS[kind](path).empty


def test_npy_holds_the_main_array_or_the_columns(case, tmp_path):
    tw.export(tw.select(case.ds, "subject > 2"), path := tmp_path / "out.npy")
    assert_array_equal(np.load(path), case.aligned[case.subject > 2])

    tw.export(averages := tw.average(case.ds, quantiles=[0.5]), path, overwrite=True)
    assert_array_equal(np.load(path), averages.average)

    tw.export(case.ds[["series_id", "start", "mass"]], path, overwrite=True)
    for name in "series_id", "start", "mass":
        assert_array_equal(np.load(path)[name], getattr(case, name))


def test_formulas_stay_text_in_csv(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "  =1"]
    plain = ["-1", "+2.5e3", "a=b", "007", 'say "hi",\nbye']
    tw.export(pd.DataFrame({"=name": formulas + plain}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [f"'{text}" for text in ["=name", *formulas]] + plain


def test_a_failed_export_leaves_the_old_file(dated, tmp_path):
    def fail(values):
        raise OSError("no space left")

    (path := tmp_path / "out.csv").write_text("old")
    broken = dated.ds.mass.copy(data=dated.ds.mass.data.map_blocks(fail, dtype=float))
    with pytest.raises(OSError, match="no space left"):
        tw.export(broken, path, overwrite=True)
    with pytest.raises(tw.InputError, match=r"must end in one of \.csv"):
        tw.export(dated.ds, tmp_path / "out.xlsx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_terminal_table_is_short_and_has_no_control_characters():
    text = format_table(pd.DataFrame({"label": ["\x1b[2J", "b", "c"]}), limit=2)
    assert text.split()[:3] == ["label", r"'\x1b[2J'", "b"]
    assert "more rows" in text


def test_the_terminal_table_keeps_milliseconds_and_small_numbers_but_no_more():
    table = pd.DataFrame({"value": [86400.12345678, -1.26660712, 0.000640009, 0.0]})
    assert format_table(table, limit=9).split() == [
        "value",
        "86400.123",
        "-1.267",
        "0.00064",
        "0.000",
    ]


def test_queries_need_no_torch(dated):
    code = f"""
import sys, tw_storage as tw
ds = tw.open_aligned({str(dated.path)!r})
tw.average(ds), tw.outliers(ds), tw.principal_modes(ds), tw.to_series_time(ds, dict(q=0.5))
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_an_export_replaces_a_file_only_when_asked(request, tmp_path, place):
    home = request.getfixturevalue("s3") if place == "s3" else tmp_path
    tw.export(pd.DataFrame({"a": [1]}), path := f"{home}/out.csv")
    with pytest.raises(tw.InputError, match="exists"):
        tw.export(pd.DataFrame({"a": [2]}), path)
    assert pd.read_csv(path).a.tolist() == [1]
    tw.export(pd.DataFrame({"a": [2]}), path, overwrite=True)
    assert pd.read_csv(path).a.tolist() == [2]

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tw_storage as tw
from tw_storage.query import marks as reading
from tw_storage.query.mark_table import marks_in_table
from tw_storage.query.marks import marked_series, marks_in_columns


@pytest.fixture
def read(tmp_path):
    def run(ds, table, *wanted):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "marks.csv").write_text(text)
        return marks_in_table(ds, tmp_path / "marks.csv", wanted, tw.ReadOptions())

    return run


@pytest.fixture
def windows(tmp_path):
    """Two records, each cut into windows of ten samples that start eight apart."""
    start = np.tile(8.0 * np.arange(4), 2)
    batch = tw.SeriesBatch(
        np.zeros((8, 1, 10)), ("x",), np.full(8, 10), np.array([*"abcdefgh"], object),
        np.full(8, "", object), start, start + 9, columns={"record": np.repeat(["r", "s"], 4)},
    )  # fmt: skip
    with tw.append_series(tmp_path / "windows") as writer:
        writer.write(batch)
    return tw.open_series(tmp_path / "windows", None)


def test_every_way_to_give_marks_gives_the_same_samples(case, read):
    ds, random = tw.open_series(case.path.with_name("series.zarr"), None), np.random.default_rng(0)
    samples = (random.random((len(case.length), 2)) * case.length[:, None]).astype(int)
    given = random.random(samples.shape) < 0.4
    if case.timestamps is None:
        step = (case.end - case.start) / (case.length - 1)
        times = case.start[:, None] + samples * step[:, None]
    else:
        times = np.take_along_axis(case.timestamps, samples, 1)
    wanted = pd.DataFrame(samples, columns=["q", "t"]).where(given).dropna(how="all")
    wide = wanted.join(pd.DataFrame(times, columns=["q_time", "t_time"]).where(given))
    wide["series_id"] = case.series_id[wide.index]
    row, mark = np.nonzero(given)
    long = pd.DataFrame({"id": case.series_id[row], "Mark": np.array(["q", "t"])[mark]})
    ds = ds.assign(
        {name: ("series", wide[name].reindex(ds.series).values) for name in wide.columns[:4]}
    )

    for found in (
        marks_in_columns(ds, ["q", "t"]),
        marks_in_columns(ds, ["q_time", "t_time"]),
        read(ds, wide[["series_id", "q", "t"]].assign(subject=3, note="x")[::-1]),
        read(ds, wide, "q_time", "t_time"),
        read(ds, long.assign(sample=samples[given]), "q", "t"),
        read(ds, long.assign(time=times[given]), "q", "t"),
    ):
        assert list(found.index) == list(wanted.index)
        assert_allclose(found, wanted, atol=1e-6)


def test_marks_keep_their_times_when_uneven_series_are_put_on_a_grid(case):
    ds = tw.open_series(case.path.with_name("series.zarr"), None)
    series, positions = marked_series(ds, pd.DataFrame({"q": [2.0, 3.0]}, [5, 40]))
    for row, sample, x, (position,) in zip([5, 40], [2, 3], series, positions, strict=True):
        share = sample / (case.length[row] - 1)
        if case.timestamps is not None:
            share = (case.timestamps[row, sample] - case.start[row]) / (
                case.end[row] - case.start[row]
            )
        assert position / (x.shape[1] - 1) == pytest.approx(share)


@pytest.mark.parametrize("header", ["record,mark,time", "RECORD,Mark,Time (s)"])
def test_a_mark_in_two_windows_goes_to_the_one_where_it_usually_lies(windows, read, header):
    found = read(windows, f"{header}\nr,t,23\ns,p,1\ns,p,9\ns,t,7\ns,t,16\n")
    assert found.stack().dropna().to_dict() == {
        (2, "t"): 7, (4, "p"): 1, (4, "t"): 7, (5, "p"): 1, (5, "t"): 8,
    }  # fmt: skip


def test_marks_find_their_series_after_others_were_removed(windows, read):
    rest = windows.isel(series=slice(3, None))
    for table in "id,q\nf,4\n", "record,mark,time\ns,q,12\n":
        assert list(rest.series_id.values[read(rest, table).index]) == ["f"]


def test_a_mark_may_be_called_onset_beside_a_label(windows, read):
    assert read(windows, "id,label,onset\nb,N,2\n").to_dict() == {"onset": {1: 2}}


def test_a_row_without_a_position_is_a_missing_mark(windows, read):
    found = read(windows, "id,mark,sample\na,R,2\na,R',4\nb,R,n/a\n")
    assert found.to_dict("index") == {0: {"R": 2, "R'": 4}}


def test_of_very_many_marks_the_rare_kinds_are_all_kept(windows, monkeypatch):
    monkeypatch.setattr(reading, "SAMPLE_VALUES", 1)
    monkeypatch.setattr(reading, "_FEWEST_KEPT", 2)
    ds = windows.assign(common=windows.length / 2, rare=windows.length.where(windows.series == 6))
    found = marks_in_columns(ds, ["common", "rare"])
    assert len(found) <= 3
    assert found.rare.dropna().to_dict() == {6: 10}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,q\na,1\nnobody,2\n", "row 3: no series has the id 'nobody'; ids look like 'a'"),
        ("id,q\na,1\na,2\n", "row 3: names a series that an earlier row"),
        ("id,q\na,1\nb,2\nc,3 ms\n", "row 4: '3 ms' in column q is not a number"),
        ("id,note\na,fine\n", "no column of samples or times"),
        ("id,q\na,2024-03-01\n", "q must be a number"),
        ("q,t\n1,2\n", "needs the columns"),
        ("id,mark,sample\na,q,1\na,q,2\n", "row 3: is a second 'q' in its series"),
        ("id,mark,sample\na,q,1\nb,,2\n", "row 3: does not name its mark"),
        ("id,mark,sample\na,q,1\nb,Q.,2\n", "spells a mark both 'q' and 'Q.'"),
        ("record,mark,time\nr,q,1\nr,q,99\n", "row 3: lies in no series"),
        ("mark,time\nq,1\n", "row 2: lies in several series"),
    ],
)
def test_a_faulty_table_is_named(windows, read, table, message):
    with pytest.raises(tw.InputError, match=message):
        read(windows, table)

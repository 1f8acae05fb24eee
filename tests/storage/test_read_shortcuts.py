"""The fast ways through long tables and small files must give what the general ways give."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_equal

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, SeriesStore, ingest, parallel
from tw_storage.readers import collection, text
from tw_storage.readers.formats import delimited
from tw_storage.readers.recordings import ordering, packing

FILES = 24


def outcome(path, **options):
    try:
        return read(path, **options)
    except InputError as error:
        return str(error)


def long_table(lengths):
    ids = np.repeat(np.arange(len(lengths)), lengths)
    time = np.concatenate([np.arange(n) for n in lengths])
    x, y = np.random.default_rng(0).normal(size=(2, len(ids)))
    facts = {"age": 20.5 + ids, "label": np.array(["a", "b"])[ids % 2]}
    return pd.DataFrame({"id": ids, "time": time, "x": x, "y": y, **facts})


def with_cell(frame, row, column, value):
    return frame.assign(**{column: frame[column].mask(frame.index == row, value)})


GROUPED = {
    "equal": lambda t: t,
    "unequal": lambda t: t[t.time < 3 + t.id % 5],
    "dated": lambda t: t.assign(time=pd.to_datetime(t.time**2 + 100 * t.id, unit="s")),
    "untimed": lambda t: t.drop(columns="time"),
    "an age left empty": lambda t: with_cell(t, 283, "age", None),
    "an age that changes": lambda t: with_cell(t, 283, "age", 1.0),
}
NOT_GROUPED = {
    "a late row": lambda t: pd.concat([t.drop(3), t.loc[[3]]]),
    "a repeated row": lambda t: pd.concat([t, t.tail(1)]),
    "two rows for one moment": lambda t: with_cell(t, 283, "time", 2),
    "a time out of order": lambda t: with_cell(t, 283, "time", 99),
    "a label left empty": lambda t: with_cell(t, 280, "label", None),
    "a label that changes": lambda t: with_cell(t, 283, "label", "c"),
    "by time": lambda t: t.sort_values("time", kind="stable"),
}


@pytest.mark.parametrize("pack_rows", [15, 100, 10_000])
@pytest.mark.parametrize("case", [*GROUPED, *NOT_GROUPED])
def test_rows_that_need_no_sort_give_the_same_series(tmp_path, monkeypatch, case, pack_rows):
    table = (GROUPED | NOT_GROUPED)[case](long_table([8] * 40))
    table.to_csv(tmp_path / "long.csv", index=False)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr(packing, "PACK_ROWS", pack_rows)
    monkeypatch.setattr(ordering, "CHUNK_ROWS", pack_rows + 50)
    monkeypatch.setattr(packing, "HELD_BYTES", 3000)
    with monkeypatch.context() as patch:
        patch.setattr(collection, "Packer", lambda cleanup: None)
        expected = outcome(tmp_path)
    if case in GROUPED:
        monkeypatch.setattr(ordering, "_sorted", lambda table: pytest.fail("it was sorted"))
    assert_equal(outcome(tmp_path), expected)


def long_file(i, header="time,x", row="{t},{v}"):
    rows = (row.format(i=i, t=t, v=(i * 7 + t * t) % 11 / 4) for t in range(4 + i % 2))
    return "\n".join([header, *rows]) + "\n" * (i % 3)


def wide_file(i):
    return "id,label,age,t0,t1,t2\n" + "".join(f"s{i}-{r},a,3{r},1.5,{i},\n" for r in (1, 2))


ALIKE = {
    "long": long_file,
    "untimed": lambda i: long_file(i, "x", "{v}"),
    "ids": lambda i: long_file(i, "id,time,x,site", "s{i},{t},{v},north"),
    "shared ids": lambda i: long_file(i, "id,time,x", "s{t},{i},{v}"),
    "dates": lambda i: long_file(i, "time,x", "2024-03-1{t}T10:00:00,{v}"),
    "subjects": lambda i: long_file(i, "subject,time,x", "{i},{t},{v}"),
    "units": lambda i: long_file(i, "time,x\ns,mV"),
    "wide": wide_file,
    "wide without ids": lambda i: f"t0,t1,t2\n{i},2,3\n\n4,{i},6\n",
}
ODD_ONES = [
    ("long", "time,x\n"),
    ("long", "time,x\n0,1\n1,oops\n"),
    ("long", "time,x\n0,1\n0,2\n"),
    ("long", "time,x\ns,uV\n0,1\n1,2\n"),
    ("long", "time,x\n0,1\n1,2\n5,3\n"),
    ("long", 'time,x\n0,"1\n"\n1,2\n'),
    ("untimed", "x\n-\n1\n2\n"),
    ("dates", "time,x\n2024-03-01T10:00:00+02:00,1\n2024-03-02T10:00:00+02:00,2\n"),
    ("subjects", "subject,time,x\n71,0,1\n71,1,2\n72,0,3\n72,1,4\n"),
    ("wide", "id,label,age,t0,t1,t2\nq,a,007,1,2,3\n"),
    ("wide", "id,label,age,t0,t1,t2\nq,a,31,1,2,3\nTotal,a,31,1,2,3\n"),
    ("wide", 'id,label,age,t0,t1,t2\nq1,"a\nb",31,1,2,3\nr,a,31,1,2,3\n'),
]


@pytest.mark.parametrize(("case", "odd"), [*((case, None) for case in ALIKE), *ODD_ONES])
def test_small_files_read_together_give_the_same_series(tmp_path, monkeypatch, case, odd):
    for i in range(FILES):
        (tmp_path / f"{i}.csv").write_text(odd if odd and i == 4 else ALIKE[case](i))
    with monkeypatch.context() as patch:
        patch.setattr(parallel, "BATCH_ITEMS", 1)
        expected = outcome(tmp_path, label_from_folder=case == "long")
    if not odd:
        monkeypatch.setattr(delimited, "read", lambda *_: pytest.fail("a file was read alone"))
    assert_equal(outcome(tmp_path, label_from_folder=case == "long"), expected)


def test_each_small_file_keeps_its_own_rows_in_the_ledger(tmp_path):
    folder, out = tmp_path / "in", tmp_path / "series.zarr"
    folder.mkdir()
    x = np.random.default_rng(0).normal(size=(FILES, 2, 5))
    for i, some in enumerate(x):
        np.save(folder / f"{i}.npy", some)
    ingest(folder, out)
    assert_equal(xr.open_zarr(out).signal.values[:, 0], x.reshape(-1, 5))
    assert SeriesStore(out).sources["7.npy"]["rows"] == [[14, 16]]

    np.save(folder / "7.npy", x[7] * [[1], [2]])
    summary = ingest(folder, out, ReadOptions(changed="replace"))
    assert (summary.known, summary.new_series, summary.superseded) == (FILES - 1, 1, 1)

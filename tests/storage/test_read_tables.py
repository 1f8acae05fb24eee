import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, read_series
from tw_storage.readers import raw_series, text
from tw_storage.readers.recordings import ordering

LONG = """id,time,label,site,x,y
007,2024-03-01T10:00:00,größer,north,1.5,-2
007,2024-03-13T10:00:00,größer,north,,3
007,2024-03-14T10:00:00,größer,north,2.5,4
08,2024-03-01T10:00:00,b,south,1000000000.001,5
08,2024-03-02T10:00:00,b,south,1000000000.002,6
"""
WIDE = "id,label,age,t0,t1,t2\n007,a,31,1.5,2.5,3.5\n08,b,45,4.5,5.5,\n"


def dates(*texts):
    return list(np.array(texts, "datetime64[ns]"))


def respelled(pattern):
    frame = pd.read_csv(pd.io.common.StringIO(LONG), dtype=str)
    return frame.assign(time=pd.to_datetime(frame.time).dt.strftime(pattern)).to_csv(index=False)


def test_a_long_table_keeps_ids_labels_times_and_precision(parse):
    found = parse(LONG)
    assert found["id"] == ["007", "08"]
    assert found["label"] == ["größer", "b"]
    assert found[".site"] == ["north", "south"]
    assert found["channels"][0] == ("x", "y")
    assert found["signal"][1] == [[1000000000.001, 1000000000.002], [5, 6]]
    assert found["end"] == dates("2024-03-14T10", "2024-03-02T10")
    assert found["timestamps"][0] == dates("2024-03-01T10", "2024-03-13T10", "2024-03-14T10")


def test_a_wide_table_tells_user_columns_from_samples(parse):
    found = parse(WIDE)
    assert found["signal"] == [[[1.5, 2.5, 3.5]], [[4.5, 5.5]]]
    assert (found["id"], found["label"], found[".age"]) == (["007", "08"], ["a", "b"], [31, 45])
    assert parse(WIDE, keep_length=True)["end"] == [2, 2]


SPELLINGS = {
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "BOM and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "quotes": lambda t: "\n".join('"' + row.replace(",", '", "') + '"' for row in t.splitlines()),
    "empty rows": lambda t: t.replace("\n", "\n\n  \n,,,,,\n"),
    "title": lambda t: "Results, March 2024\n\n" + t,
    "padded title": lambda t: "Results,,,,,\nExported,2024-04-01,,,,\n" + t,
    "header case": lambda t: t.replace("id,", "ID ,").replace("label", "Label"),
    "NA": lambda t: t.replace(",,", ",NA,").replace(",\n", ",n/a\n"),
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "decomposed accents": lambda t: t.replace("ö", "o\u0308"),
}


@pytest.mark.parametrize("clean", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_clean_result(parse, clean, spelling):
    np.testing.assert_equal(parse(SPELLINGS[spelling](clean)), parse(clean))


@pytest.mark.parametrize(
    "pattern",
    ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d.%m.%Y %H:%M", "%d %b %Y %H:%M", "%F 11:00+01:00"],
)
def test_other_date_spellings_give_the_clean_result(parse, monkeypatch, pattern):
    # The date that settles the order of day and month is not in the first block.
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 30)
    np.testing.assert_equal(parse(respelled(pattern)), parse(LONG))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv: is empty"),
        ("id,time,x\n", "no rows"),
        (WIDE[:-6], "row 3: has 4 columns .* truncated"),
        (WIDE.replace("5.5", "#DIV/0!"), "row 3: '#DIV/0!' in column t1 is not a number"),
        (WIDE + "Total,,76,6,8,3.5\n", "row 4: is a row of totals"),
        (LONG.replace("03-14", "03-13"), "row 4: duplicate timestamp .* '007', as in .* row 3"),
        (LONG.replace(",b,south,1000000000.002", ",c,south,1"), "row 6: the label changes"),
        (LONG.replace("\n08", "\n", 1), "row 5: has no id"),
        (LONG.replace("2024-03-02T10:00:00", ""), "row 6: has no time"),
        (LONG.replace("2024-03-02T10:00:00", "soon"), "row 6: 'soon' in column time"),
        (LONG.encode("cp1252"), "not UTF-8.*--encoding"),
        ("time,x\n01/02/2024,1\n02/02/2024,2\n", "day or the month.*--time-format"),
        ("time\tx\n0\t1,234\n1\t2,345\n", "decimals or thousands"),
        ("time;x\n0;1.003\n1;967\n", "decimals or thousands"),
        ("time;x\n0;1,5\n1;1.234,5\n", "row 3: '1.234,5'"),
        (
            "subject,trial,time,x\n1,1,0,.5\n2,1,0,.5\n2,2,0,.5\n",
            "subject or one trial.*--id-column",
        ),
        ("1,5,3,8\n2,7,1,9\n", "column 0 may hold labels.*--label-column"),
        ("x0,y0,x1,y1\n.1,.5,.2,.3\n.4,.1,.1,.3\n", "--layout"),
        ("1\t#N/A!\t.5\t.2\n2\t.1\t.7\t.3\n", "row 1: '#N/A!'"),
        ("id,t0,t1,t2\na,1.5,2", "row 1: has 4 cells.*truncated"),
        ("Zeit,x\n0,5\n1,3\n2,4\n3,1\n4,1\n", "Zeit may be the time.*--time-column"),
        ("".join(f"{t / 10},.5,.1,.3,.1,.2,.1,.7,.1\n" for t in range(12)), "--layout"),
        ("1,2,4,8,16,32,64,128\n.5,.1,.3,.1,.2,.1,.7,.1\n", "--header or --no-header"),
        ("id,time,x,x\na,0,1,2\n", "2 columns 'x'"),
    ],
)
def test_bad_or_ambiguous_tables_name_the_cause(parse, content, message):
    with pytest.raises(InputError, match=message) as error:
        parse(content)
    assert "data.csv" in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1\t2\t7\n-1\t4\tNaN\n", {}, {"label": ["1", "-1"], "signal": [[[2, 7]], [[4]]]}),
        ("  1.0e+00  2.5  7\n  2.0e+00  4  1\n", {}, {"signal": [[[2.5, 7]], [[4, 1]]]}),
        ("walk,.2,.7\nrun,.4,.1\nrun,.4,.2\n", {}, {"label": ["walk", "run", "run"]}),
        (".2,.7,.1,0\n.4,.1,.3,1\n", {}, {"label": ["0", "1"], "end": [2, 2]}),
        (
            "1,5,3\n2,7,1\n",
            {"label_column": "none", "layout": "wide"},
            {"id": ["data.csv:0", "data.csv:1"]},
        ),
        (
            ",0,1,2\n0,.5,.1,.2\n1,.3,.2,.9\n",
            {},
            {"signal": [[[0.5, 0.1, 0.2]], [[0.3, 0.2, 0.9]]]},
        ),
        ("id,0.5,1.0,2.5\na,5,1,2\n", {}, {"timestamps": [[0.5, 1, 2.5]]}),
        (
            "meter,date,00:00,00:30,01:00\nm,2024-01-01,5,1,2\n",
            {},
            {"end": [3600], ".meter": ["m"]},
        ),
        ("id,jan,feb,mar\na,1,2,3\nb,4,5,6\n", {}, {"signal": [[[1, 2, 3]], [[4, 5, 6]]]}),
        ("x,y,z\n1,2,3\n4,5,6\n", {}, {"id": ["data.csv:0"], "channels": [("x", "y", "z")]}),
        ("id,hour,x\na,1,5\na,0,6\n", {}, {"signal": [[[6, 5]]]}),
        ("id,month,x,notes\na,2024-01,5,\n", {}, {"start": dates("2024-01"), "signal": [[[5]]]}),
        ("id,date,x\na,20240131,5\n", {}, {"start": dates("2024-01-31")}),
        ("time,x\n1/13/2024 1:00 PM,5\n", {}, {"start": dates("2024-01-13T13")}),
        ("0.5\n0.25\n", {}, {"signal": [[[0.5, 0.25]]]}),
        ("id,x\na,1\na,2\nb,3\n", {}, {"signal": [[[1, 2]], [[3]]], "start": [0, 0]}),
        ("unique_id,ds,y\na,1,5\na,2,6\n", {}, {"label": [""], "signal": [[[5, 6]]]}),
        ("meter_id,Time (s),kw\n4,0,1\n4,1,2\n5,0,3\n", {}, {"id": ["4", "5"], "end": [1, 0]}),
        ("id,t,ch1,ch2\na,0,1,2\na,1,3,4\n", {}, {"channels": [("ch1", "ch2")]}),
        ("id,t,age,x\na,0,31,1\na,1,31,2\nb,0,45,3\n", {}, {".age": [31, 45], "end": [1, 0]}),
        ("id,t,subject,x\na,0,007,1\na,1,007,2\n", {}, {".subject": ["007"], "channels": [("x",)]}),
        ("date,time,T\n2024-01-01,23:30,1\n2024-01-02,00:00,2\n", {}, {"end": dates("2024-01-02")}),
        ("a,b,t,x\n1,2,0,5\n", {"id_column": ("a", "b")}, {"id": ["1/2"]}),
        ("t,x\n01/02/2024,1\n", {"time_format": "%d/%m/%Y"}, {"start": dates("2024-02-01")}),
        ("id,t,x\né,0,1\n".encode("utf-16"), {"encoding": "utf-16"}, {"id": ["é"]}),
    ],
)
def test_layouts(parse, content, options, expected):
    found = parse(content, **options)
    assert {key: found[key] for key in expected} == expected


def test_a_file_per_series_is_labelled_by_its_folder(tmp_path):
    for label, value in (("run", 1), ("walk", 2)):
        (tmp_path / label).mkdir()
        (tmp_path / label / "a.csv").write_text(f"time,x\n5,{value}\n6,0\n")
    found = read(tmp_path, label_from_folder=True)
    assert (found["id"], found["label"]) == (["run/a.csv:0", "walk/a.csv:0"], ["run", "walk"])


def test_a_changed_channel_set_names_both_files(tmp_path):
    (tmp_path / "a.csv").write_text("id,time,x,y\na,0,1,2\n")
    (tmp_path / "b.csv").write_text("id,time,x,z\nb,0,1,2\n")
    with pytest.raises(InputError, match=r"b\.csv.*x, z, but a\.csv has x, y"):
        read(tmp_path)


def test_files_may_differ_in_their_user_columns(tmp_path):
    (tmp_path / "a.csv").write_text("id,time,x,site\na,0,1,7\n")
    (tmp_path / "b.csv").write_text("id,time,x,site,note\nb,0,1,7b,late\n")
    found = read(tmp_path)
    assert (found[".site"], found[".note"]) == (["7", "7b"], ["", "late"])


def test_a_list_of_lists_is_channels_with_their_times():
    table = pa.table({"x": [[[1, 2, 3], [4, 5, 6]]], "time": [[0, 1, 5]]})
    found = read(table)
    assert (found["signal"], found["timestamps"]) == ([[[1, 2, 3], [4, 5, 6]]], [[0, 1, 5]])


def test_hive_folders_are_columns(tmp_path):
    frame = pd.DataFrame({"id": ["007", "007", "8"], "time": [0, 1, 0], "x": [1.0, 2.0, 3.0]})
    frame.to_parquet(tmp_path / "set.parquet", partition_cols=["id"])
    found = read(tmp_path / "set.parquet")
    assert (found["id"], found["signal"]) == (["007", "8"], [[[1, 2]], [[3]]])


def test_rows_that_outgrow_memory_are_sorted_on_disk(parse, monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 50))
    ids, times = np.indices(values.shape).reshape(2, -1)
    frame = pd.DataFrame({"id": ids, "time": times, "x": values.ravel(), "label": "a\nb"})
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr(ordering, "RUN_BYTES", 10_000)
    monkeypatch.setattr(ordering, "PAGES_PER_RUN", 16)
    found = parse(frame.sample(frac=1, random_state=0).to_csv(index=False))
    np.testing.assert_array_equal(np.squeeze(found["signal"]), values[np.array(found["id"], int)])
    assert len(found["id"]) == 40


def test_a_fault_in_a_later_block_is_named_by_its_row(parse, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    with pytest.raises(InputError, match="row 62: 'x'"):
        parse("1\t.5\t.2\n\n" * 30 + "  \n1\t.5\tx\n")


def test_one_long_series_does_not_widen_the_others(tmp_path):
    lists = [np.ones(500_000 if row == 100 else 10) for row in range(2000)]
    pq.write_table(pa.table({"values": lists}), tmp_path / "l.parquet")
    sizes = [batch.signal.size for batch in read_series(tmp_path, ReadOptions())]
    assert sum(sizes) < 2 * raw_series.PIECE_VALUES


def test_an_empty_cell_takes_its_series_value_and_a_conflict_shows_both(tmp_path):
    rows = "meter_id,site,label,time,kw\n1,,a,0,.5\n1,Oslo,,1,.6\n2,Oslo,b,0,.7\n2,,b,1,.8\n"
    (tmp_path / "x.csv").write_text(f"{rows}2,Oslo,,2,.9\n3,,,0,.1\n4,Lyon,a,0,.2\n")
    found = read(tmp_path)
    assert (found[".site"], found["label"]) == (["Oslo", "Oslo", "", "Lyon"], ["a", "b", "", "a"])

    (tmp_path / "x.csv").write_text(f"{rows}2,oslo,b,2,.9\n")
    with pytest.raises(InputError, match=r"row 6: site changes .* from 'Oslo' to 'oslo'"):
        read(tmp_path, id_column=("meter_id",))


@pytest.mark.parametrize("above", ["Trial one\n", "# Exported: 2023-04-26\n# Source: rig\n"])
def test_lines_above_a_table_of_two_columns_are_no_part_of_its_names(parse, above):
    found = parse(f"{above}time,value\n0.0,1.5\n0.1,2.5\n0.2,0.5\n")
    assert (found["channels"], found["signal"]) == ([("value",)], [[[1.5, 2.5, 0.5]]])

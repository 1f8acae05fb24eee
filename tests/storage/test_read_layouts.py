"""Tables and arrays as instruments, historians and spreadsheets lay them out."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_equal

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, read_series
from tw_storage.readers import text

PHASE = np.linspace(0, 1, 30)
CURVES = np.sin(6 * PHASE + np.random.default_rng(0).normal(0, 0.3, (12, 1))).round(3)
"""(series, time)"""


def table(values, prefix, **columns):
    names = [f"{prefix}{n + 1}" for n in range(values.shape[1])]
    return pd.concat([pd.DataFrame(columns), pd.DataFrame(values, columns=names)], axis=1)


@pytest.mark.parametrize("prefix", ["Tag", "V", "TI-"])
def test_a_batch_table_with_numbered_sensors_is_long(prefix):
    sensors = CURVES + 10 * np.random.default_rng(0).normal(size=(12, 1))
    batches = np.stack([sensors, sensors + 1])
    batches[:, 4] = [[7], [8]]
    found = read(table(np.hstack(batches).T, prefix, batch=np.repeat([1, 2], 30)))
    assert (found["id"], found["signal"]) == (["1", "2"], batches.tolist())


def test_a_subject_s_curves_with_numbered_samples_stay_wide():
    found = read(table(CURVES, "V", subject=np.repeat([1, 2], 6)))
    assert found["signal"] == CURVES[:, None].tolist()


def test_a_repeating_id_beside_noise_is_asked_about():
    noise = np.random.default_rng(0).normal(size=(20, 10))
    with pytest.raises(InputError, match="--layout"):
        read(table(noise, "V", batch=np.repeat([1, 2], 10)))


def test_a_column_for_each_series(parse):
    trials = table(CURVES.T, "Trial ", time=PHASE)
    assert read(trials)["signal"] == CURVES[:, None].tolist()
    named = parse("time,anna,ben\n0,1,4\n1,2,5\n2,3,\n", layout="columns")
    assert named["signal"] == [[[1, 2, 3]], [[4, 5]]]
    assert named["id"] == ["data.csv:anna", "data.csv:ben"]


def test_a_column_for_each_meter_is_cut_into_days():
    time = pd.date_range("2024-01-01", periods=8, freq="6h")
    meters = pd.DataFrame({"a": np.arange(8.0), "b": -np.arange(8.0)}, time.rename("time"))
    dataset = xr.DataArray(meters, dims=["time", "meter"])
    for inputs in (meters, dataset):
        found = read(inputs, layout="columns", period="day")
        assert found["id"] == ["a:2024-01-01", "a:2024-01-02", "b:2024-01-01", "b:2024-01-02"]
        assert found["signal"][3] == [[-4, -5, -6, -7]]


@pytest.mark.parametrize("columns", [4, 12])
def test_an_array_whose_columns_are_curves_is_asked_about(tmp_path, columns):
    np.save(tmp_path / "x.npy", CURVES[:columns].T.copy())
    for options in ({}, {"time_axis": 1}):
        with pytest.raises(InputError, match="--layout columns"):
            read(tmp_path, **options)
    assert read(tmp_path, layout="columns")["signal"] == CURVES[:columns, None].tolist()
    assert read(tmp_path, layout="long")["signal"] == [CURVES[:columns].tolist()]


def historian(rows, tag="tag"):
    return f"batch,time,{tag},value,unit\n" + "".join(f"{row}\n" for row in rows)


def test_tags_that_are_read_in_turn_share_their_samples(parse, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 150)
    rows = [f"{b},{60 * n},temp,{80 + n},degC" for b in "AB" for n in range(3)]
    rows += [f"{b},{60 * n + 7},flow,{n},l/min" for b in "AB" for n in range(3)]
    found = parse(historian(rows[::2] + rows[1::2] + rows[:1]).replace("temp", "Temp", 1))
    assert (found["id"], found["channels"][0]) == (["A", "B"], ("temp", "flow"))
    assert found["signal"] == [[[80, 81, 82], [0, 1, 2]]] * 2
    assert parse(historian(rows), signal=("flow",))["signal"] == [[[0, 1, 2]]] * 2


def test_a_slow_tag_is_interpolated_between_its_own_readings(parse):
    rows = [f"A,{n},fast,{n}," for n in range(7)] + [
        "A,1,slow,10,",
        "A,2.5,slow,25,",
        "A,5,slow,50,",
    ]
    found = parse(historian(rows))
    assert found["timestamps"] == [[0, 1, 2, 2.5, 3, 4, 5, 6]]
    assert_allclose(found["signal"][0][0], found["timestamps"][0])
    assert_allclose(found["signal"][0][1], [np.nan, 10, 20, 25, 30, 40, 50, np.nan])


def test_each_tag_may_have_a_file_of_its_own(tmp_path):
    for late, tag in enumerate(["flow", "temp"]):
        rows = [f"A,{10 * n + late},{tag},{late}," for n in range(3)]
        (tmp_path / f"{tag}.csv").write_text(historian(rows))
    assert read(tmp_path)["signal"] == [[[0, 0, 0], [1, 1, 1]]]
    with pytest.raises(InputError, match="--signal names flwo"):
        read(tmp_path, signal=("flwo",))


def test_text_that_takes_turns_may_be_a_tag(parse):
    times = [0, 2, 4, 6, 1, 3, 5, 7]
    rows = historian([f"A,{n},{'TP'[n % 2]},{n % 2}," for n in times], tag="Messstelle")
    with pytest.raises(InputError, match="--channel-column Messstelle"):
        parse(rows)
    assert parse(rows, channel_column="Messstelle")["channels"] == [("T", "P")]


SETTINGS = "".join(f"Setting {n}: on; gain {n}\n" for n in range(120))


@pytest.mark.parametrize(
    ("head", "channels", "units"),
    [
        ("time,a,b\ns,mV,deg C\n", "a b", ["mV", "deg C"]),
        ("time,a,b\n[s],[furlong],[-]\n", "a b", ["furlong"]),
        ("time,a,b\n-,-,-\n", "a b", []),
        ("time,a,b\n,counts,counts\n", "a b", ["counts", "counts"]),
        (",hip,hip\ntime,x,y\n", "hip_x hip_y", []),
        ("time,hip,\n,x,y\n,mm,mm\n", "hip_x hip_y", ["mm", "mm"]),
        (
            '"TOA5","CR1000","4711"\n"TIMESTAMP","a","b"\n"TS","V","%"\n"","Avg","Smp"\n',
            "a b",
            ["V", "%"],
        ),
        ("Rate,100\nChannels,2\n5\n\ntime,a,b\n", "a b", []),
        ("Samples,70,70\ntime,a,b\n", "a b", []),
        (SETTINGS + "time,a,b\n", "a b", []),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_headers_of_several_rows(tmp_path, head, channels, units):
    (tmp_path / "x.csv").write_text(head + "".join(f"{n},{n}.5,-{n}\n" for n in range(70)))
    (batch,) = read_series(tmp_path)
    assert (batch.channels, list(batch.units.values())) == (tuple(channels.split()), units)
    assert_equal(batch.signal[0], [np.arange(70) + 0.5, -np.arange(70)])


@pytest.mark.parametrize("first", ["A,m,1,1", "A,m,-,", "1,h,0.2,1", "V,C,1,NA"])
def test_a_first_row_that_looks_like_units_is_still_data(parse, first):
    found = parse(f"id,label,t0,t1\n{first}\n11,g,1,2\n12,1,3,4\n13,s,NA,NA\n14,s,5,6\n")
    assert found["id"] == [first[0], "11", "12", "13", "14"]


def test_a_second_header_does_not_hide_the_rows_above_it(parse):
    with pytest.raises(InputError, match="row 4"):
        parse("time,x\n0,1\n1,2\ntime,x\n2,3\n3,4\n4,5\n")


def test_the_first_of_two_tables_is_not_taken_for_settings(parse):
    first = "".join(f"{n},0,{n}\n" for n in range(9))
    with pytest.raises(InputError, match="row 10: one table ends here"):
        parse(f"time,a,b\n{first}\ntime,c\n" + "".join(f"{n},1\n" for n in range(20)))


def test_vicon_s_frames_and_sub_frames_are_seconds(parse):
    head = "Devices\n200\n,,Plate - Force,\nFrame,Sub Frame,Fx,Fy\n,,N,N\n"
    found = parse(head + "".join(f"{11 + n // 2},{n % 2},{n},0\n" for n in range(6)))
    assert found["channels"] == [("Plate - Force_Fx", "Plate - Force_Fy")]
    assert (found["start"], found["end"]) == ([0.1], [0.125])


def test_a_marker_that_is_never_seen_keeps_its_place(parse):
    head = "Trajectories\n100\n,,A,,B,\nFrame,Sub Frame,X,Y,X,Y\n,,mm,mm,mm,mm\n"
    found = parse(head + "".join(f"{n},0,,,{n},0\n" for n in (1, 2)))
    assert found["channels"] == [("A_X", "A_Y", "B_X", "B_Y")]
    assert_equal(found["signal"], [[[np.nan] * 2] * 2 + [[1, 2], [0, 0]]])


def test_r_s_row_names(parse):
    assert parse('"time" "x"\n"1" 0 5\n"2" 1 6\n', "r.txt")["signal"] == [[[5, 6]]]
    wide = parse('"t0" "t1" "t2"\n"anna" 1 2 3\n"ben" 4 5 6\n', "r.txt")
    assert (wide["id"], wide["signal"][1]) == (["anna", "ben"], [[4, 5, 6]])


def test_codes_for_missing_values(parse):
    rows = "id,time,x\n-9999,0,1\n-9999,1,-9999.0\n-9999,2,I/O Timeout\n-9999,3,4\n"
    with pytest.raises(InputError, match=r"'I/O Timeout'.*--missing"):
        parse(rows)
    found = parse(rows, missing=("-9999", "I/O Timeout"))
    assert_equal((found["id"], found["signal"]), (["-9999"], [[[1, np.nan, np.nan, 4]]]))
    single = read(np.array([1, -999.9, 3, -999.9], np.float32), missing=(-999.9,))
    assert_equal(single["signal"], [[[1, np.nan, 3]]])


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (CURVES, {"annotator": "qrs"}),
        (CURVES, {"decimal": ","}),
        (CURVES, {"channel_column": "tag"}),
        (CURVES[None], {"layout": "columns"}),
        (list(CURVES), {"label_column": "y"}),
        (table(CURVES, "t"), {"time_axis": 1}),
        (table(CURVES, "t"), {"timezone": "UTC"}),
        (table(CURVES.T, "ch", time=PHASE), {"between_beats": True}),
    ],
)
def test_a_flag_that_does_not_apply_is_refused(inputs, options):
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')} does not"):
        next(read_series(inputs, ReadOptions(**options)))

"""The formats of recorders and laboratories, each written by its own library."""

import json
from datetime import datetime, timedelta

import edfio
import ezc3d
import fsspec
import hdf5storage
import numpy as np
import openpyxl
import pytest
import scipy.io
import wfdb
from numpy.testing import assert_allclose, assert_equal

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, SeriesStore, ingest, open_series, read_series
from tw_storage.ingestion import plan
from tw_storage.readers import discovery, signals

RAMP = np.arange(80)


def record(folder, name="r", leads=("II",), unit="mV", data=None, values=RAMP):
    """A WFDB record of 20 Hz, with a beat at two seconds."""
    data = data or f"{name}.dat"
    np.repeat(values, len(leads)).astype("<i2").tofile(folder / data)
    lines = [f"{data} 16 1/{unit} 16 0 0 0 0 {lead}\n" for lead in leads]
    (folder / f"{name}.hea").write_text(f"{name} {len(leads)} 20 {len(values)}\n" + "".join(lines))
    wfdb.wrann(name, "atr", np.array([40]), ["N"], write_dir=str(folder))
    return folder / f"{name}.hea"


@pytest.mark.parametrize("piece_values", [50, 10_000])
def test_each_wfdb_signal_has_its_own_rate(tmp_path, monkeypatch, piece_values):
    monkeypatch.setattr(signals, "PIECE_VALUES", piece_values)
    np.column_stack([RAMP.reshape(-1, 4), RAMP[::4]]).astype("<i2").tofile(tmp_path / "r.dat")
    lines = "r 2 5 20\nr.dat 16x4 1/mV 16 0 0 0 0 ECG\nr.dat 16 1/l 16 0 0 0 0 RESP\n"
    (tmp_path / "r.hea").write_text(lines)
    wfdb.wrann("r", "atr", np.array([10]), ["N"], write_dir=str(tmp_path))
    assert read(tmp_path, window=(0.2, 0.4))["signal"] == [[list(range(36, 48))] * 2]
    assert read(tmp_path, window=(0.2, 0.4), signal=("RESP",))["signal"] == [[[36, 40, 44]]]


def test_a_record_of_segments_is_read_once(tmp_path):
    for part in (0, 1):
        record(tmp_path, f"part{part}", values=RAMP + 80 * part)
    (tmp_path / "whole.hea").write_text("whole/2 1 20 160\npart0 80\npart1 80\n")
    wfdb.wrann("whole", "atr", np.array([80]), ["V"], write_dir=str(tmp_path))
    found = read(tmp_path, window=(0.1, 0.1))
    assert (found["signal"], found["label"]) == ([[[78, 79, 80, 81]]], ["V"])


def test_a_signal_file_of_any_name_is_tracked(tmp_path):
    ingest(record(tmp_path, data="samples.mat").parent, tmp_path / "out.zarr")
    record(tmp_path, data="samples.mat", values=-RAMP)
    with pytest.raises(InputError, match=r"r\.hea: has changed"):
        ingest(tmp_path, tmp_path / "out.zarr")


def test_a_ledger_that_does_not_know_a_record_s_signal_file_still_knows_the_record(tmp_path):
    header, out = record(tmp_path, data="samples.bin"), tmp_path / "out.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(discovery, "WITH_MEMBERS", ())
        patch.setattr(plan, "_state", lambda file: {"version": file.version, "size": file.size})
        ingest(header, out)
    assert "members" not in json.dumps(SeriesStore(out).sources)
    record(tmp_path, "later", values=-RAMP)
    assert (ingest(tmp_path, out).known, len(SeriesStore(out))) == (1, 2)


@pytest.mark.parametrize(
    "options", [{"signal": ("0",)}, {"signal": ("II",), "rename": ("MLII=II",)}]
)
def test_records_with_other_leads_can_share_a_store(tmp_path, options):
    record(tmp_path, "a", ("II", "V5"))
    record(tmp_path, "b", ("MLII", "V1"))
    with pytest.raises(InputError, match="--rename"):
        ingest(tmp_path, tmp_path / "out.zarr")
    assert ingest(tmp_path, tmp_path / "out.zarr", ReadOptions(**options)).new_series == 2


def test_a_role_flag_is_refused_for_a_record(tmp_path):
    with pytest.raises(InputError, match="--label-column does not apply"):
        read(record(tmp_path), label_column="II")


def test_units_are_converted_to_the_store_s_or_refused(tmp_path):
    out = tmp_path / "out.zarr"
    ingest(record(tmp_path, "a"), out)
    ingest(record(tmp_path, "b", unit="uV", values=100 * RAMP), out)
    stored = open_series(out)
    assert_allclose(stored.signal[1], stored.signal[0] / 10)
    assert stored.attrs["units"] == {"II": "mV"}
    with pytest.raises(InputError, match=r"c\.hea: II is in mmHg, which cannot be converted to mV"):
        ingest(record(tmp_path, "c", unit="mmHg"), out)


def test_long_tables_are_converted_to_the_first_one_s_units(tmp_path):
    (tmp_path / "a.csv").write_text("time,x\ns,degC\n0,20\n1,30\n")
    (tmp_path / "b.csv").write_text("time,x\ns,°F\n0,32\n1,212\n")
    assert_allclose(read(tmp_path)["signal"], [[[20, 30]], [[0, 100]]], atol=1e-9)


@pytest.fixture(params=["edf", "bdf"])
def edf(tmp_path, request):
    kind, signal = (
        (edfio.Edf, edfio.EdfSignal) if request.param == "edf" else (edfio.Bdf, edfio.BdfSignal)
    )
    exact = {"physical_range": (0, 1000), "digital_range": (0, 1000), "physical_dimension": "uV"}
    channels = [
        signal(RAMP * 1.0, 20, label="EEG", **exact),
        signal(RAMP[::4] * 1.0, 5, label="Flow", **exact),
    ]
    marks = [(1, 0.2, "apnoea"), (2, None, "tone"), (3, 0.1, "apnoea"), (2.15, None, "tone")]
    path = tmp_path / f"night.{request.param}"
    kind(channels, annotations=[edfio.EdfAnnotation(*mark) for mark in marks]).write(path)
    return path


def test_edf_whole_or_at_its_annotations(edf):
    (whole,) = read_series(edf)
    assert_allclose(whole.signal[0, :, :77], [RAMP[:77]] * 2)
    assert (whole.units, whole.end) == ({"EEG": "uV", "Flow": "uV"}, [3.95])
    apnoeas = read(edf, event=("apnoea",), signal=("EEG",))
    assert apnoeas["signal"] == [[[20, 21, 22, 23]], [[60, 61]]]
    assert read(edf, event=("tone",), signal=("EEG",))["signal"] == [[[40, 41, 42]]]
    assert read(edf, window=(0, 0.1))["label"] == ["apnoea", "tone", "tone", "apnoea"]


def test_a_hypnogram_gives_the_events_of_another_file(edf):
    stages = edf.with_name("stages.edf")
    edfio.Edf([], annotations=[edfio.EdfAnnotation(1, 0.1, "N2")]).write(stages)
    with pytest.raises(InputError, match=r"--events stages\.edf"):
        read(stages)
    found = read(edf.parent, events=stages, signal=("EEG",))
    assert (found["signal"], found["label"]) == ([[[20, 21]]], ["N2"])


def test_edf_on_s3(edf, s3):
    fsspec.filesystem("s3").put(str(edf), f"{s3}/{edf.name}")
    assert read(s3) == read(edf)


@pytest.fixture
def c3d(tmp_path):
    trial = ezc3d.c3d()
    point, analog = trial["parameters"]["POINT"], trial["parameters"]["ANALOG"]
    point["RATE"]["value"], point["LABELS"]["value"], point["UNITS"]["value"] = (
        [10],
        ["A", "B"],
        ["mm"],
    )
    analog["RATE"]["value"], analog["LABELS"]["value"] = [20], ["Fz"]
    points = np.ones((4, 2, 400))
    points[:3] = np.arange(400) + 1000 * np.arange(6).reshape(2, 3, 1).swapaxes(0, 1)
    points[:3, 1, 3] = np.nan
    trial["data"]["points"], trial["data"]["analogs"] = points, np.arange(800.0)[None, None]
    trial["header"]["points"]["first_frame"] = 10
    for second, side in [(1.2, "Left"), (1.3, "Right"), (1.5, "Left")]:
        trial.add_event([0, second], side, "Foot Strike")
    trial.write(str(tmp_path / "trial.c3d"))
    return tmp_path / "trial.c3d"


def test_c3d_markers_analogs_and_events(c3d):
    (whole,) = read_series(c3d)
    assert (whole.channels[2:4], whole.units["B_Z"]) == (("A_Z", "B_X"), "mm")
    stride = read(c3d, event=("Left Foot Strike",), signal=("B",))
    assert_equal(stride["signal"], [[[n + 2, np.nan, n + 4] for n in (3000, 4000, 5000)]])
    force = read(c3d, event=("Left Foot Strike",), signal=("analogs",))
    assert force["signal"] == [[list(range(4, 10))]]


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_matlab(tmp_path, version):
    def save(**variables):
        (tmp_path / "x.mat").unlink(missing_ok=True)
        if version == "5":
            return scipy.io.savemat(tmp_path / "x.mat", variables)
        return hdf5storage.savemat(str(tmp_path / "x.mat"), variables, store_python_metadata=False)

    x = np.arange(40.0).reshape(2, 2, 10)
    save(study={"signal": x, "label": np.array(["up", "down"], object)}, age=[31.0, 45.0], fs=100.0)
    found = read(tmp_path)
    assert (found["signal"], found["label"], found[".age"]) == (
        x.tolist(),
        ["up", "down"],
        [31, 45],
    )
    save(trials=np.array([x[0].T[:4], x[1].T], object))
    assert read(tmp_path)["signal"] == [x[0, :, :4].tolist(), x[1].tolist()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_keeps_its_dates_ids_and_precision(tmp_path):
    times = [datetime(2024, 3, 1) + timedelta(hours=12 * n) for n in range(3)]
    rows = [["Export; March"], [], ["id", "time", "x"], *(["007", t, 1 / 3] for t in times)]
    found = read(workbook(tmp_path / "x.xlsx", data=rows))
    assert (found["id"], found["signal"]) == (["007"], [[[1 / 3] * 3]])
    assert found["end"] == [np.datetime64("2024-03-02")]

    workbook(tmp_path / "x.xlsx", data=rows, notes=[["by Anna"]], more=rows)
    with pytest.raises(InputError, match="data, more; name one with --sheet"):
        read(tmp_path)
    assert read(tmp_path, sheet="data") == found
    np.save(tmp_path / "x.npy", RAMP)
    assert read(tmp_path)["id"] == ["x.npy:0"]


@pytest.mark.parametrize("mark", ["\t", ","])
def test_opensim(tmp_path, mark):
    motion = "Coordinates\ninDegrees=yes\n\nendheader\ntime|hip|pelvis_tx\n 0|  1.5| 2\n.1|3|4\n"
    markers = (
        "PathFileType|4|(X/Y/Z)|a.trc\nDataRate|NumFrames|Units\n100|2|mm\n"
        "Frame#|Time|Left heel|||\n||X1|Y1|Z1\n\n1|0.0|1|2|3|\n2|0.01||||\n3|0.02|4|5|6\n"
    )
    (tmp_path / "a.mot").write_text(motion.replace("|", mark))
    (tmp_path / "a.trc").write_text(markers.replace("|", mark))
    (angles,), (heel,) = (read_series(tmp_path / name) for name in ("a.mot", "a.trc"))
    assert_equal(angles.signal, [[[1.5, 3], [2, 4]]])
    assert angles.units == {"hip": "deg", "pelvis_tx": "m"}
    assert_equal(heel.signal[0].T, [[1, 2, 3], [np.nan] * 3, [4, 5, 6]])
    assert (heel.units["Left heel_Y"], heel.end) == ("mm", [0.02])


@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
def test_truncated_files_are_named(tmp_path, edf, c3d, kept):
    scipy.io.savemat(mat := tmp_path / "x.mat", {"x": RAMP})
    for path in (edf, c3d, mat, workbook(tmp_path / "x.xlsx", data=[["x"], [1]])):
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
        with pytest.raises(InputError, match=f"{path.name}.*truncated"):
            read(path)

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tw_storage as tw
from benchmarks.beats import BEATS, generate
from tests.storage.stores import files_of
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.stages.align import align
from tw_flows.stages.train import train
from tw_model import Settings

SIGNAL = generate(BEATS["normal"], 40, seed=0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    np.save(folder / "x.npy", SIGNAL)
    tw.ingest([folder / "x.npy"], folder / "series.zarr")
    train(folder / "series.zarr", folder / "model", TrainConfig(model=Settings(steps=5)))
    align(folder / "series.zarr", folder / "model", folder / "aligned.zarr", AlignConfig())
    return folder / "aligned.zarr"


@pytest.fixture
def query(cli, store, tmp_path):
    def run(command, *arguments):
        cli("query", command, store, *arguments, "--out", tmp_path / "out.parquet", "--overwrite")
        return pd.read_parquet(tmp_path / "out.parquet")

    return run


def test_each_command_gives_what_its_function_does(query, store):
    ds, where = tw.open_aligned(store), "phase_distance > 0 and series_id != x.npy:3"
    some = tw.select(ds, where)
    for arguments, name, wanted in [
        (["select"], "series_id", some),
        (["select", "--values", "warp"], "warp", some),
        (["average", "--weights", "length"], "spread", tw.average(some)),
        (["outliers", "--kind", "timing"], "score", tw.outliers(some, "timing")),
        (["neighbours", "--of", "x.npy:3"], "distance", tw.neighbours(ds, "x.npy:3")),
        (["events", "a=0.2", "b=0.7"], "a_to_b", tw.to_series_time(some, {"a": 0.2, "b": 0.7})),
        (["modes", "--kind", "phase", "--shapes"], "mode", tw.principal_modes(some, "phase")),
    ]:
        assert_array_equal(query(*arguments, "--where", where)[name], wanted[name].values.ravel())
    whole = query("average")
    assert list(whole)[:5] == ["group", "channel", "own_time", "time", "average"]
    assert_array_equal(whole.average, ds.average.values.ravel())
    assert_allclose(whole.own_time, 127 * ds.warp.mean("series"), 1e-5)
    assert_allclose(query("average", "--unaligned").unaligned, SIGNAL.mean(0), atol=1e-5)


def test_groups_are_compared_on_the_command_line_and_in_the_report(
    cli, store, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    walker = np.arange(40) // 2
    arm = np.array(["<b>$x^$", "_=1+1"])[walker % 2]
    tw.ingest(
        {"signal": SIGNAL * (1 + walker % 2)[:, None], "walker": walker, "arm": arm}, "series"
    )
    align("series", store.with_name("model"), "aligned", AlignConfig())
    found = tw.compare(tw.open_aligned("aligned"), "arm", unit="walker")
    command = "query", "compare", "aligned", "--by", "arm", "--unit", "walker"

    printed = cli(*command, "--out", "where.csv", "--plot", "plot.png")
    assert printed.startswith(f"Amplitude: p = {found.p_amplitude.item():.2g}. Timing: p = ")
    assert "<b>$x^$ vs _=1+1: 10 and 10." in printed
    assert_allclose(pd.read_csv("where.csv").effect, tw.stretches(found).effect)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    cli(*command, "--curves", "--out", "curves.parquet")
    assert_array_equal(pd.read_parquet("curves.parquet").amplitude_t, found.amplitude_t[0, 0])

    cli("report", "aligned", "--compare", "arm", "--compare-unit", "walker")
    page = (tmp_path / "report.html").read_text()
    assert printed.splitlines()[0] in page
    assert "<h3>&lt;b&gt;$x^$ vs _=1+1: 10 and 10</h3>" in page


def test_tables_print_and_arrays_save(cli, store, tmp_path):
    assert cli("query", "select", store, "--id", "x.npy:7").splitlines()[1].split()[0] == "x.npy:7"
    assert len(cli("query", "average", store, "--limit", 5).splitlines()) == 1 + 5 + 2
    cli("query", "select", store, "--out", tmp_path / "aligned.npy")
    assert_array_equal(np.load(tmp_path / "aligned.npy"), tw.open_aligned(store).aligned)


def test_a_new_series_finds_its_stored_twin(query, tmp_path):
    np.save(tmp_path / "new.npy", SIGNAL[11:12])
    nearest = query("neighbours", "--of-file", tmp_path / "new.npy").iloc[0]
    assert (nearest.series_id, nearest.distance) == ("x.npy:11", pytest.approx(0, abs=1e-3))


def test_a_table_of_events_goes_to_the_template(query, store, tmp_path):
    sample = tw.open_aligned(store).warp.values[9, 40] * 127
    (tmp_path / "events.csv").write_text(f"id,sample,wave\nx.npy:9,{sample},P\n")
    assert_allclose(
        query("events", "--table", tmp_path / "events.csv").template_time, 40 / 127, 1e-5
    )


def test_a_selection_leaves_out_the_events_of_other_series(cli, query, store, tmp_path):
    (table := tmp_path / "events.csv").write_text("id,sample\nx.npy:9,40\nx.npy:3,50\n")
    for selection in ("--where", "series_id != x.npy:9"), ("--id", "x.npy:3", "x.npy:4"):
        assert list(query("events", "--table", table, *selection).series_id) == ["x.npy:3"]

    table.write_text("id,sample\nnobody,40\n")
    assert "nobody" in cli("query", "events", store, "--table", table, "--id", "x.npy:3", status=1)


def test_a_new_series_may_have_the_user_columns_of_the_stored_ones(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row, time = np.indices(SIGNAL.shape).reshape(2, -1)
    table = pd.DataFrame({"id": row, "time": time, "age": 20 + row, "volts": SIGNAL.ravel()})
    table[row == 11].to_csv("new.csv", index=False)
    tw.ingest(table, "series")
    train("series", "model", TrainConfig(model=Settings(steps=5)))
    align("series", "model", "aligned", AlignConfig())

    found = cli("query", "neighbours", "aligned", "--of-file", "new.csv")
    assert found.splitlines()[1].split()[0] == "11"


def test_a_cluster_gives_the_same_answer(query):
    arguments = "average", "--where", "amplitude_distance > 0", "--quantiles", 0.5
    pd.testing.assert_frame_equal(query(*arguments, "--workers", 1), query(*arguments))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["select", "--where", "lable = 1"], "there is no column 'lable'; the columns are"),
        (["select", "--out", "x.xlsx"], "must end in one of"),
        (["neighbours"], "give either --of"),
        (["events", "0.3"], "as in q=0.31"),
        (["events", "q=0.3", "q=0.4"], "a name of its own"),
    ],
)
def test_a_fault_gets_one_line(cli, store, arguments, message):
    (line,) = cli("query", arguments[0], store, *arguments[1:], status=1).splitlines()
    assert message in line


def test_a_result_never_replaces_an_input(cli, store):
    raw = store.with_name("x.npy")
    assert "one of the inputs" in cli(
        "query", "select", store, "--out", raw, "--overwrite", status=1
    )
    assert_array_equal(np.load(raw), SIGNAL)


def test_a_result_replaces_none_of_the_user_s_files(cli, store, tmp_path):
    moved = shutil.copytree(store.parent, tmp_path / "moved")
    (table := moved / "events.csv").write_text("series_id,sample\nx.npy:0,3\n")
    (moved / "labels.csv").write_text("a\nb\n")
    (moved / "plot.png").write_text("mine")
    (moved / "link").symlink_to(moved / "series.zarr" / "signal")
    store, before = moved / store.name, files_of(moved)

    assert "exists" in cli("query", "events", store, "--table", table, "--out", table, status=1)
    plot = "--by", "label", "--plot", moved / "plot.png"
    assert "exists" in cli("query", "compare", store, *plot, status=1)
    for name in "labels.csv", "x.npy":
        cli("query", "select", store, "--out", moved / name, status=1)
    for name in "model/model.json", "series.zarr/zarr.json", "link/zarr.json", "model/new.csv":
        said = cli("query", "select", store, "--out", moved / name, "--overwrite", status=1)
        assert "is inside the" in said
    cli("query", "select", store, "--out", moved / "current.json", "--overwrite", status=1)
    assert files_of(moved) == before

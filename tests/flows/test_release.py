"""A project as release 0.1.0 left it: two long tables of six uneven series each, and its `out`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.storage.stores import read_bare
from tests.storage.test_services import web_server
from tw_flows.config import AlignConfig
from tw_flows.models import load_model
from tw_flows.stages.align import align
from tw_flows.stages.remove import remove
from tw_storage import InputError, ReadOptions, ingest, open_aligned, to_series_time, verify


@pytest.fixture
def project(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("release-0.1.0.zip"), tmp_path)
    return tmp_path


def update(project, **options):
    out = project / "out"
    summary = ingest(project / "in", out / "series.zarr", ReadOptions(**options))
    align(out / "series.zarr", out / "model", out / "aligned.zarr", AlignConfig())
    assert verify(out / "series.zarr") == verify(out) == []
    ds = open_aligned(out, None).load()
    expected = ds.aligned.groupby(ds.label).mean().values
    np.testing.assert_allclose(ds.average, expected, atol=1e-12)
    return summary, ds


def test_stores_and_model_open_and_grow(project):
    before = read_bare(project / "out" / "aligned.zarr")
    rows = pd.read_csv(project / "in" / "a.csv")
    rows.assign(id="new-" + rows.id).to_csv(project / "in" / "c.csv", index=False)
    summary, ds = update(project)
    assert (summary.new_series, ds.sizes["series"], ds.attrs["format_version"]) == (6, 18, 1)
    assert load_model(project / "out" / "model").fingerprint == ds.attrs["model_fingerprint"]
    np.testing.assert_array_equal(ds.aligned[:12], before.aligned)


def test_series_can_be_removed_and_corrected(project):
    def times(ds):
        return (
            to_series_time(ds, {"peak": 0.5})
            .to_dataframe()
            .set_index("series_id")
            .loc[["s0", "s11"]]
        )

    before = times(open_aligned(project / "out"))
    assert remove(project / "out", ids=["s1"]).trained == {str(project / "out" / "model"): 1}
    rows = pd.read_csv(project / "in" / "b.csv")
    rows.loc[rows.id == "s7", "kw"] *= 2
    rows.to_csv(project / "in" / "b.csv", index=False)
    with pytest.raises(InputError, match=r"b\.csv: has changed"):
        update(project)
    summary, ds = update(project, changed="replace")
    assert (summary.superseded, summary.barred) == (1, 1)
    assert ds.series_id.values.tolist() == [f"s{n}" for n in (0, 2, 3, 4, 5, 6, 8, 9, 10, 11, 7)]
    # The first rows' warps count samples, and are still read that way.
    pd.testing.assert_frame_equal(times(ds), before)


def test_a_model_loads_over_http(project):
    with web_server(project) as url:
        ds = open_aligned(f"{url}/out")
        assert load_model(ds.attrs["model"]).fingerprint == ds.attrs["model_fingerprint"]

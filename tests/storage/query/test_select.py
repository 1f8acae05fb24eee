import operator

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tw_storage as tw
from tw_storage.spacing import evenly_spaced
from tw_storage.store.array import Array

RELATIONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
conditions = st.one_of(
    st.tuples(
        st.sampled_from(["subject", "mass", "length"]),
        st.sampled_from(list(RELATIONS)),
        st.integers(0, 12),
    ),
    st.tuples(st.just("phase_distance"), st.sampled_from(["<", ">="]), st.floats(0, 1)),
    st.tuples(
        st.sampled_from(["site", "label", "group"]),
        st.sampled_from(["=", "!="]),
        st.sampled_from(["", "2", "New York"]),
    ),
)


@settings(derandomize=True, deadline=None, max_examples=10, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(conditions, min_size=1, max_size=3), min_size=1, max_size=2))
def test_a_filter_equals_a_numpy_mask(case, alternatives):
    text = " or ".join(" and ".join(f"{n} {r} {v!r}" for n, r, v in all_) for all_ in alternatives)
    masks = [[RELATIONS[r](getattr(case, n), v) for n, r, v in all_] for all_ in alternatives]
    wanted = np.any([np.all(mask, axis=0) for mask in masks], axis=0)

    found = tw.select(case.ds, text)

    np.testing.assert_array_equal(found.aligned, case.aligned[wanted])
    assert "average" not in found


@pytest.mark.parametrize(
    ("text", "mask"),
    [
        ("label=2,-1", lambda c: (c.label == "2") | (c.label == "-1")),
        ("subject != 1, 2 AND sober == True", lambda c: (c.subject > 2) & c.sober),
        ("label != predicted", lambda c: c.label != c.predicted),
        ("site = end", lambda c: c.site == "end"),
        ("series_id = 007", lambda c: c.series_id == "007"),
        ("start.day_of_week >= 5", lambda c: ~np.is_busday(c.start.astype("M8[D]"))),
        (
            "start.date = 2024-03-02",
            lambda c: c.start.astype("M8[D]") == np.datetime64("2024-03-02"),
        ),
        ("end < 2024-03-02T12:00+02:00", lambda c: c.end < np.datetime64("2024-03-02T10:00")),
    ],
)
def test_filter_forms(dated, text, mask):
    assert list(tw.select(dated.ds, text).series) == list(np.flatnonzero(mask(dated)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subjct = 3", "no column 'subjct'; the columns are .*subject"),
        ("subject = three", "compare subject with a number"),
        ("start > 01/02/2024", "compare start with a date like 2024-03-01"),
        ("label > 9", "label is text"),
        ("subject < 1, 2", "takes one value"),
        ("site = New York", "cannot read the filter"),
        ("subject = 1 & sober = true", "cannot read the filter"),
        ("subject = 1 and", "cannot read the filter"),
        ("", "cannot read the filter"),
        ("print('hello') == 1", "cannot read the filter"),
    ],
)
def test_a_faulty_filter_is_named(dated, text, message):
    with pytest.raises(tw.InputError, match=message):
        tw.select(dated.ds, text)


def test_ids_come_in_the_order_given(case):
    rows = [60, 0, 2, 33, 1]
    found = tw.select(case.ds, ids=list(case.series_id[rows]))
    np.testing.assert_array_equal(found.aligned, case.aligned[rows])
    assert tw.select(found, ids="007").series_id.values.tolist() == ["007"]
    with pytest.raises(tw.InputError, match="no series with the id '7'"):
        tw.select(case.ds, ids=["007", "7"])


def test_only_the_chunks_needed_are_read(dated, monkeypatch):
    read, chunks = [], Array.chunks

    def recording(self, shard, tile, slots):
        read.extend((self.name, shard * self.slots + slot) for slot in slots)
        return chunks(self, shard, tile, slots)

    monkeypatch.setattr(Array, "chunks", recording)
    chosen = tw.select(dated.ds, ids=["s5", "s41"])
    assert {name for name, _ in read} == {"id_hash", "series_id"}
    assert [chunk for name, chunk in read if name == "series_id"] == [5 // 8, 41 // 8]

    read.clear()
    tw.select(dated.ds, "subject > 2")
    assert {name for name, _ in read} == {"subject"}

    read.clear()
    chosen.aligned.load()
    assert read == [("aligned", 5 // 4), ("aligned", 41 // 4)]


def test_a_large_selection_stays_in_dask(dated):
    assert dask.is_dask_collection(tw.select(dated.ds, "subject > 2").aligned)


def test_queries_see_changes_made_to_the_dataset(dated):
    changed = dated.ds.assign(aligned=dated.ds.aligned * 2, odd=dated.ds.subject % 2)
    found = tw.select(changed, "odd = 1")
    np.testing.assert_array_equal(found.aligned, 2 * dated.aligned[dated.subject % 2 == 1])


def test_bare_xarray_serves_but_does_not_know_its_rows(dated):
    found = tw.select(xr.open_zarr(dated.path), "subject > 5")
    np.testing.assert_array_equal(found.aligned, dated.aligned[dated.subject > 5])
    with pytest.raises(tw.InputError, match="open the store with open_aligned"):
        tw.unaligned(found)


def test_unaligned_stretches_each_original_onto_the_template(case):
    rows = np.flatnonzero(case.subject > 5)
    found = tw.unaligned(tw.select(case.ds, "subject > 5"))
    signal, lengths = evenly_spaced(case.signal, case.length, case.timestamps)
    for series, length, values in zip(signal[rows], lengths[rows], found.values, strict=True):
        at = np.linspace(0, length - 1, found.sizes["time"])
        wanted = [np.interp(at, np.arange(length), channel[:length]) for channel in series]
        np.testing.assert_allclose(values, wanted, rtol=1e-4)

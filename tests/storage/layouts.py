"""Write one collection in each layout that the readers know."""

from dataclasses import dataclass

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr
import zarr

from tw_storage import ReadOptions, read_series


@dataclass
class Collection:
    signal: np.ndarray
    """(series, channel, time), padded with NaN."""
    length: list[int]
    ids: list[str]
    labels: list[str]

    @property
    def channels(self):
        return list("abc"[: self.signal.shape[1]])

    def wide(self):
        names = [f"{c}_{t}" for c in self.channels for t in range(self.signal.shape[2])]
        values = pd.DataFrame(self.signal.reshape(len(self.ids), -1), columns=names)
        return pd.concat([pd.DataFrame({"id": self.ids, "label": self.labels}), values], axis=1)

    def long(self):
        frames = (
            pd.DataFrame(dict(zip(self.channels, x[:, :n], strict=True))).assign(
                time=np.arange(n), id=name, label=label
            )
            for x, n, name, label in self.rows()
        )
        return pd.concat(frames, ignore_index=True)

    def dataset(self):
        return xr.Dataset(
            {
                "signal": (("series", "channel", "time"), self.signal),
                "label": ("series", self.labels),
            },
            {"series": self.ids, "channel": self.channels},
        )

    def arrays(self):
        return {"X": self.signal, "y": np.array(self.labels), "id": np.array(self.ids)}

    def rows(self):
        return zip(self.signal, self.length, self.ids, self.labels, strict=True)


def wide_csv(data, folder):
    data.wide().to_csv(folder / "wide.csv", index=False)


def wide_german_csv(data, folder):
    data.wide().to_csv(folder / "wide.csv", sep=";", decimal=",", na_rep="NA", encoding="utf-8-sig")


def wide_parquet(data, folder):
    data.wide().to_parquet(folder / "wide.parquet", row_group_size=2)


def long_tsv(data, folder):
    data.long().to_csv(folder / "long.tsv.gz", sep="\t", index=False)


def long_shuffled_over_files(data, folder):
    rows = data.long().sample(frac=1, random_state=0)
    rows[::2].to_csv(folder / "even.csv", index=False)
    rows[1::2].to_parquet(folder / "odd.parquet")


def list_parquet(data, folder):
    lists = {c: [x[i, :n] for x, n, *_ in data.rows()] for i, c in enumerate(data.channels)}
    pq.write_table(pa.table({"id": data.ids, "label": data.labels} | lists), folder / "l.parquet")


def file_per_series(data, folder):
    for row, (_, rows) in enumerate(data.long().groupby("id", sort=False)):
        rows.to_csv(folder / f"{row}.csv", index=False)


def ts(data, folder):
    lines = [
        ":".join([*(",".join(map(str, c[:n])).replace("nan", "?") for c in x), label])
        for x, n, _, label in data.rows()
    ]
    header = f"@classLabel true {' '.join(set(data.labels))}\n@data\n"
    (folder / "set.ts").write_text(header + "\n".join(lines), encoding="utf-8")


def npy(data, folder):
    np.save(folder / "x.npy", np.asfortranarray(data.signal))
    np.save(folder / "y.npy", data.labels)
    return folder, ReadOptions(labels=str(folder / "y.npy"))


def npz(data, folder):
    np.savez_compressed(folder / "set.npz", **data.arrays())


def hdf5(data, folder):
    with h5py.File(folder / "set.h5", "w") as root:
        root["set/signal"], root["set/label"], root["set/id"] = data.signal, data.labels, data.ids


def netcdf(data, folder):
    data.dataset().transpose("time", "series", "channel").to_netcdf(folder / "set.nc")


def zarr_group(data, folder):
    root = zarr.open_group(folder / "set.zarr")
    for name, values in data.arrays().items():
        root[name] = values.astype("T") if values.dtype.kind == "U" else values


def xarray_zarr(data, folder):
    data.dataset().to_zarr(folder / "set.zarr", zarr_format=2)


def data_frame(data, folder):
    return data.long().set_index(["id", "time"]), ReadOptions()


def dask_backed_dataset(data, folder):
    return data.dataset().chunk(series=2), ReadOptions()


def dict_of_arrays(data, folder):
    return data.arrays(), ReadOptions()


LAYOUTS = [
    *(wide_csv, wide_german_csv, wide_parquet, list_parquet, long_tsv, long_shuffled_over_files),
    *(file_per_series, ts, npy, npz, hdf5, netcdf, zarr_group, xarray_zarr),
    *(data_frame, dask_backed_dataset, dict_of_arrays),
]
WITHOUT_IDS = {ts: "set.ts", npy: "x.npy"}


def read(inputs, **options):
    """A row for each series, with its signal cut to its length."""
    rows = [
        {
            "id": batch.series_id[i],
            "label": batch.label[i],
            "channels": batch.channels,
            "signal": batch.signal[i, :, :n].tolist(),
            "start": batch.start[i],
            "end": batch.end[i],
            "timestamps": None if batch.timestamps is None else list(batch.timestamps[i, :n]),
            **{f".{name}": column[i] for name, column in batch.columns.items()},
        }
        for batch in read_series(inputs, ReadOptions(**options))
        for i, n in enumerate(batch.length)
    ]
    return {key: [row.get(key) for row in rows] for row in rows for key in row}

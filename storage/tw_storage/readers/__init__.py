"""Turn users' files and objects into batches of series. Start at `collection`.

`files` finds the inputs, and `source` maps each ending to the module that reads it. Those modules
only open their format, and hand it to one of three paths, which all end in `pieces`:

- `arrays`, for named arrays (npy, npz, hdf5, zarr; netcdf through `datasets`);
- `tables`, for columns (delimited, parquet), to which `by_name` or `by_position` give roles;
- `recordings`, for rows that are samples (long tables after `sorting`, wfdb), cut by `cycles`.
"""

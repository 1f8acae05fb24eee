"""Start, reach and stop Ray, Dask and Prefect."""

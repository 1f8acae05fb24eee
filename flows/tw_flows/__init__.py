"""The stages on Ray and Dask, and the Prefect flows that chain them."""

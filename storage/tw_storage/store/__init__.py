"""What both stores share: the Zarr format, the lock and the commit. See docs/stores.md."""

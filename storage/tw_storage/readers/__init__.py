"""Turn users' files into batches of series. `source.py` has the interface of every format."""

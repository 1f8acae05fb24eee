"""Turn users' files and objects into batches of series. Start at `collection`.

1. `discovery` finds the inputs, and `registry` names the module in `formats` that opens each.
2. `tables` and `arrays` infer what the columns or arrays mean, and read them: as series
   (`raw_series`), or as rows that are samples (`samples`).
3. `recordings` puts samples in order and cuts them into series.
"""

"""Generated input files, and a pipeline over them."""

import numpy as np
import pandas as pd

from benchmarks.beats import BEATS, generate


def drop(folder, seed, n=40, shape="normal"):
    """Put a new file of `n` series in the folder, in one step."""
    folder.mkdir(exist_ok=True)
    draft = folder / ".draft.npy"
    np.save(draft, generate(BEATS[shape], n, seed)[:, ::2])
    return draft.rename(folder / f"{seed}.npy")


def marked_peaks(n, seed=0):
    """Series of two peaks, and the sample of each."""
    random = np.random.default_rng(seed)
    peaks = random.normal([20, 44], 3, (n, 2))
    signal = np.exp(-(((np.arange(64)[:, None] - peaks[:, None]) / 3) ** 2)) @ [1, 0.6]
    return signal + random.normal(0, 0.02, signal.shape), pd.DataFrame(
        peaks, columns=["early", "late"]
    )


def write_pipeline(folder, extra="", model="steps = 30"):
    """A TOML file that reads `folder`/inbox and writes `folder`/out."""
    (folder / "inbox").mkdir(exist_ok=True)
    file = folder / "pipeline.toml"
    file.write_text(
        f'inputs = ["inbox"]\nout = "out"\nsettle_seconds = 0\n{extra}\n[train.model]\n{model}\n'
    )
    return file

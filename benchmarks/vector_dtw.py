"""The strongest DTW baseline known to us: a banded DBA pass in C, one series in each SIMD lane."""

import ctypes
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8


def build(source: Path) -> Callable[[np.ndarray], None] | None:
    """A pass over float32 (series, time) with a 10% band; None without the source or a compiler."""
    if not (source.exists() and shutil.which("cc")):
        return None
    with TemporaryDirectory() as folder:
        library = Path(folder, "vector_dba.so")
        flags = "-O3", "-march=native", f"-DLANES={LANES}", "-shared", "-fPIC"
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        dba_pass = ctypes.CDLL(str(library)).dba_pass
    floats, doubles = (np.ctypeslib.ndpointer(kind, flags="C") for kind in (np.float32, np.float64))
    dba_pass.argtypes = [floats, *[ctypes.c_int] * 3, floats, doubles, doubles]

    def run(series: np.ndarray) -> None:
        n, length = series.shape
        assert n % LANES == 0
        dba_pass(series, n, length, length // 10 - 1, series[0], *np.zeros((2, length)))

    return run

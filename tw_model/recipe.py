"""The training recipe's constants."""

from dataclasses import dataclass


@dataclass
class Tuning:
    stride: int = 8
    stiff: float = 0.03
    bendy: float = 0.02
    lam: float = 100.0
    start: float = 0.0
    generic: float = 0.7
    generic_min: float = 0.01
    sal: float = 0.5
    deep: float = 3
    fresh: int = 0
    cblur: float = 2
    embnorm: float = 1.0
    gain: float = 1.0
    adapt: float = 0.0
    full_data: int = 0
    gabor: float = 1
    positions: int = 32
    finest: int = 1
    ratio: int = 3
    cells: int = 32
    width: int = 64
    wide: int = 96
    filters: int = 8
    signal_blocks: int = 2
    alpha: float = 0.25
    readrelu: int = 1
    raw: int = 1
    reach0: float = 0.03
    reach: float = 1.0
    depth0: int = 1
    depth: int = 1
    init: float = 1.0
    min_spread: float = 0.02
    poolgain: float = 0.5
    steps: int = 1500
    batch: int = 32
    lr: float = 3e-3
    muon: float = 0.02
    decay: float = 0.05
    warm: float = 0.25
    exemplar: int = 1
    w_data: float = 1.0
    w_ce: float = 6.0
    tau: float = 3.0
    w_known: float = 0.5
    w_prior: float = 0.5
    w_rough: float = 0.3
    max_warp: float = 0.6
    generic_end: float = 0.2
    inflate: float = 1.2
    aug_warp: float = 0.6
    aug_generic: float = 0.3
    aug_noise: float = 0.3
    aug_smooth: float = 0.3
    aug_gain: float = 0.1
    residual: float = 1.0
    swap: float = 0.3
    soft: float = 0.5
    dream_ce: float = 0.3
    balance: float = 0.5
    memory: float = 32
    floor: float = 0.05
    smoothing: float = 0.0


TUNE = Tuning()

"""The tuned values of training. One set serves all data, and each model records its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Search:
    """The hidden Markov model that finds coarse warps."""

    points: int = 80
    """Series and templates are compared at this many points."""
    rounds: int = 10
    gentle_rounds: int = 3
    gentle_evidence: tuple[float, float] = (0.5, 0.1)
    """In the first rounds, the share of its weight that activity gets, and each signed feature."""
    gentle_noise: float = 1 / 3
    """Skip those rounds if white noise has more than this share of the power."""
    respacing_rounds: tuple[int, ...] = (3, 5, 7)
    """After these, the states are spread out so that each is visited equally often."""
    inverted_odds: float = 0.1
    """The prior odds that a point belongs to a wave that is upside down, as T waves can be."""
    outlier_variance: float = 10.0
    """After the gentle rounds, a point may be an outlier with this many times the variance."""
    outlier_series: int = 200
    """The odds of an outlier fall to zero at this many series, which can teach unusual shapes."""
    n_fitted: int = 640
    """The number of series that the states are estimated from."""
    evidence: tuple[float, float, float] = (0.4, 0.56, 0.24)
    """The weight of activity, of each slope feature and of each envelope, in the log-likelihood."""
    channel_overlap: float = 0.7
    """C channels count as much as C^(1 − this) independent ones."""
    slope_width: float = 2 / 3
    envelope_reach: float = 1.3
    """In points: the smoothing before slopes are taken, and how far an envelope looks."""
    noise_margin: float = 4.0
    """A slope counts as zero while its power is below this multiple of the noise's."""
    first_blur: float = 0.05
    """The first template is the mean, smoothed over this fraction of the series."""
    stiffest: float = 4.0
    """The limit on how strongly the transitions favour an even pace. At zero they do not."""


@dataclass(frozen=True)
class Refinement:
    """The Gauss–Newton steps that make coarse warps exact."""

    sharp_steps: int = 6
    """Steps on unsmoothed series."""
    search_weight: float = 2.0
    """How much the search's result counts beside the samples."""
    least_search_share: float = 0.04
    """The part of that weight which is left where series differ by white noise alone."""
    slope_precision: float = 2.0
    bend_precision: float = 0.02
    """The least precision of the prior on a warp's slope and curvature. The data may raise it."""
    noise_imprint: float = 1 / 32
    """A template whose slope has less than this share of the residuals' power counts as flat."""
    stray_power: float = 10.0
    """In the estimate of the noise, no series counts for more than this many typical ones."""
    min_slope: float = 0.1


@dataclass(frozen=True)
class Shapes:
    """When a label gets a template of its own."""

    fewest: int = 10
    purity: float = 0.95
    """The least share of its series whose nearest neighbour has the same label."""


@dataclass(frozen=True)
class Marking:
    """How experts' marks are used."""

    steps: int = 4_000
    """Twice the usual number, since marked series take up much of each batch."""
    half_share: int = 100
    """This many marked series, or more, are drawn as often as all the others together."""
    emphasis: float = 3.0
    """The weight of the error at the marks, relative to that over the template's slopes."""
    ridge: float = 0.25
    outlier: float = 4.0
    """The regression clips the teacher's errors at this many times their median."""


@dataclass(frozen=True)
class Distortion:
    """How far an augmented series differs from its source."""

    typical_warps: float
    arbitrary_warps: float
    """The strengths, relative to the data's warps, of warps like those and of any smooth ones."""
    shape: float
    """The strength, relative to the data's residuals, of added noise, drift and residuals."""


@dataclass(frozen=True)
class Augmentation:
    copies: Distortion = Distortion(0.9, 0.5, 0.5)
    synthetic: Distortion = Distortion(1.3, 1.0, 0.3)
    noise: float = 0.3
    drift: float = 0.6
    borrowed: float = 0.6
    gain: float = 0.2


@dataclass(frozen=True)
class Timing:
    """The error on series whose warps are known."""

    floor: float = 0.5
    """Errors below this many samples count linearly, and larger ones by their logarithm."""
    early_blocks: float = 2.0
    """The weight of the other blocks' mean error beside the last one's."""
    flat_parts: float = 0.02
    flat_parts_by_variety: float = 2.0
    """The weight of times where the template is flat. Varied series have features there too."""


@dataclass(frozen=True)
class Classification:
    """What `classify=True` adds. It distorts shapes more and timing less, not to blur classes."""

    augmentation: Augmentation = Augmentation(Distortion(0.45, 0.2, 1), Distortion(1.3, 1, 1))
    taught: float = 0.2
    """The share of the run after which templates follow the network and not the teacher."""
    timing: float = 0.5
    misfit: float = 0.5
    cross_entropy: float = 3.0
    synthetic_share: float = 0.3
    sharpness: float = 3.0
    """Logits per unit of log distance. Much larger values make training oscillate."""
    movement: float = 0.05
    slopes: float = 0.5
    bends: float = 0.3


@dataclass(frozen=True)
class Optimisation:
    steps: int = 2_000
    batch_size: int = 32
    """Real series per step on each worker."""
    adam_rate: float = 3e-3
    muon_rate: float = 0.02
    warm_up: float = 0.03
    cool_down: float = 0.6
    """Fractions of the run in which the rates rise from zero, and fall to it."""
    converged: float = 1.0
    last_steps: int = 400
    """On series of one shape, once the error is below `converged` samples, stop after this many."""
    long_from: int = 256
    """Longer series need a finer fraction of their length: `last_steps` grows with its root."""
    reach: float = 0.03
    """The furthest that a network output of 1 moves a knot, as a fraction of the series."""


@dataclass(frozen=True)
class Fit:
    """A fence lies past the 90th percentile by a margin times its distance from the median."""

    phase_margin: float = 3.0
    outline_margin: float = 0.75
    least_outline: float = 2.25


@dataclass(frozen=True)
class Recipe:
    n_taught: int = 2_048
    most_taught: int = 8_192
    """Series that are registered directly to learn from: in a default run, and in a longer one."""
    varied_from: float = 0.1
    """Series get the larger network once templates leave this share of their power unexplained."""
    search: Search = Search()
    refinement: Refinement = Refinement()
    shapes: Shapes = Shapes()
    marking: Marking = Marking()
    augmentation: Augmentation = Augmentation()
    timing: Timing = Timing()
    classification: Classification = Classification()
    optimisation: Optimisation = Optimisation()
    fit: Fit = Fit()

from .aligner import Alignment as Alignment
from .collection import Collection as Collection
from .estimator import ResNetTW as ResNetTW
from .pairwise import align_pair as align_pair
from .prepare import STATUSES as STATUSES
from .settings import Settings as Settings
from .tools import apply_warps as apply_warps
from .tools import invert_warps as invert_warps

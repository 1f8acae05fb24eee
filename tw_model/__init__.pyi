from .aligner import Alignment as Alignment
from .collection import Collection as Collection
from .estimator import ResNetTW as ResNetTW
from .prepare import STATUSES as STATUSES
from .settings import Settings as Settings

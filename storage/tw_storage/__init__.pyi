from .errors import InputError as InputError
from .errors import StoreError as StoreError
from .options import ReadOptions as ReadOptions
from .readers.collection import read_series as read_series

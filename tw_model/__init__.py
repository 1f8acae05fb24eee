"""ResNet-TW: train once, then align any series of that kind in one forward pass."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `--help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

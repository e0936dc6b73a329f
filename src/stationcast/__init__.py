"""From a weather station's raw file to forecasts that can be trusted."""

import lazy_loader

from stationcast.utils.version import VERSION

__version__ = VERSION

# The names in __init__.pyi load on first use, so `stationcast --help` needs no pandas or numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

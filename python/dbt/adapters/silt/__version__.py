from silt import __version__

version = __version__

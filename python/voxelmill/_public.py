"""The public names, which the package takes over when one is first used."""

# ruff: noqa: F403
from ._batch import *
from ._devices import *
from ._errors import *
from ._files import *
from ._findings import *
from ._image import *
from ._lattice import *
from ._learned import *
from ._map_tiles import *
from ._mosaic import *
from ._operations import *
from ._reports import *
from ._settings import *
from ._tables import *
from ._transform import *
from ._values import *

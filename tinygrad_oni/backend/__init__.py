"""Arrays in, arrays out. `interface.py` lists all that the engine above can do with one."""

# ruff: noqa: F403

from .cpu.cores import requested_threads as requested_threads
from .cpu.threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
from .dispatch import use_kind as use_kind
from .expression import (
    PER_COLUMN as PER_COLUMN,
    PER_ROW as PER_ROW,
    WHOLE as WHOLE,
    Formula as Formula,
    RowFormula as RowFormula,
)
from .interface import *
from .shapes import (
    Distinct as Distinct,
    Window as Window,
    Windows as Windows,
    broadcast_shape as broadcast_shape,
    inverse_order as inverse_order,
    is_distinct as is_distinct,
)
from .types import (
    DOT as DOT,
    GENERAL as GENERAL,
    LARGEST as LARGEST,
    PLUS_TRANSPOSE as PLUS_TRANSPOSE,
    PRODUCT as PRODUCT,
    SMALLEST as SMALLEST,
    SUM as SUM,
    SYMMETRIC as SYMMETRIC,
)

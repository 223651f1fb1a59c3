"""Stream collectives and GEMM overlap on PyTorch tensors, CuPy arrays and anything with DLPack.

An mpi4py program needs none of this to have its collectives offloaded: start it with `shunt run`.
"""

from ._library import (
    ArgumentError,
    DeadTeamError,
    Error,
    Options,
    UnavailableError,
    last_reason,
    last_route,
)
from ._team import Team

__all__ = [
    "ArgumentError",
    "DeadTeamError",
    "Error",
    "Options",
    "Team",
    "UnavailableError",
    "last_reason",
    "last_route",
]

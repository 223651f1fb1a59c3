"""Times the main loops of four kinds of program, in mpi4py and CuPy. They know nothing of Shunt.

Usage: mpiexec -n 4 [shunt run] python programs.py [SIZE]    on a square number of ranks

Each rank takes its first visible GPU. Each line ends in a checksum, which must be the same with
Shunt and without it.
"""

import math
import statistics
import sys
from collections.abc import Callable

import cupy

cupy.zeros(1)  # Open MPI's GPU transports need a context before MPI_Init.
from mpi4py import MPI  # noqa: E402

WORLD = MPI.COMM_WORLD
SIDE = math.isqrt(WORLD.size)
ROUNDS = 5

Loop = Callable[[], float]


def ready(array: cupy.ndarray) -> cupy.ndarray:
    """The MPI does not wait for the GPU."""
    cupy.cuda.get_current_stream().synchronize()
    return array


def ramp(*shape: int, dtype: str = "float64") -> cupy.ndarray:
    values = (cupy.arange(math.prod(shape)) + WORLD.rank) % 7 / 8
    return values.astype(dtype).reshape(shape)


def summa(size: int) -> Loop:
    """A product of matrices, whose panels are broadcast along the rows and columns of the ranks."""
    row, column = divmod(WORLD.rank, SIDE)
    across, down = WORLD.Split(row), WORLD.Split(column)
    panels, width = 8, size // 8
    a, b = ramp(panels, size, width), ramp(panels, width, size)
    a_room, b_room = cupy.empty_like(a[0]), cupy.empty_like(b[0])

    def loop() -> float:
        c = cupy.zeros((size, size))
        for root in range(SIDE):
            for panel in range(panels):
                left = a[panel] if column == root else a_room
                right = b[panel] if row == root else b_room
                across.Bcast(ready(left), root)
                down.Bcast(right, root)
                c += left @ right
        return float(c.sum())

    return loop


def halos(size: int) -> Loop:
    """100 Jacobi steps on a periodic plate, each with an exchange of four edges."""
    grid = WORLD.Create_cart([SIDE, SIDE], periods=[True, True])
    edges = cupy.empty((4, size))

    def loop() -> float:
        u = ramp(size + 2, size + 2)
        for _ in range(100):
            own = cupy.stack([u[1, 1:-1], u[-2, 1:-1], u[1:-1, 1], u[1:-1, -2]])
            grid.Neighbor_alltoall(ready(own), edges)
            u[0, 1:-1], u[-1, 1:-1], u[1:-1, 0], u[1:-1, -1] = edges
            u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        return float(u.sum())

    return loop


def host_dots(size: int) -> Loop:
    """100 steps of a power iteration, whose norm is summed on the host."""
    diagonal = 1 + ramp(size * size)

    def loop() -> float:
        x, norm = cupy.ones_like(diagonal), cupy.ones(1).get()
        for _ in range(100):
            x *= diagonal / math.sqrt(norm[0])
            norm[0] = float(x @ x)
            WORLD.Allreduce(MPI.IN_PLACE, norm)
        return float(norm[0])

    return loop


def gradients(size: int) -> Loop:
    """10 steps of data-parallel training of one linear layer."""
    samples = ramp(256, 2 * size, dtype="float32")

    def loop() -> float:
        weights = cupy.zeros((2 * size, 2 * size), dtype="float32")
        for _ in range(10):
            gradient = samples.T @ (samples @ weights - samples)
            WORLD.Allreduce(MPI.IN_PLACE, ready(gradient))
            weights -= 1e-7 * gradient
        return float(weights.sum())

    return loop


def main() -> None:
    size = int(sys.argv[1]) if sys.argv[1:] else 2048
    if WORLD.size != SIDE * SIDE or size < 8:
        sys.exit(__doc__)
    for program in summa, halos, host_dots, gradients:
        loop = program(size)
        seconds = []
        for _ in range(ROUNDS):
            WORLD.Barrier()
            start = MPI.Wtime()
            checksum = loop()
            seconds.append(WORLD.allreduce(MPI.Wtime() - start, MPI.MAX))
        if WORLD.rank == 0:
            milliseconds = 1e3 * statistics.median(seconds)
            print(f"{program.__name__:10} {milliseconds:9.2f} ms  {checksum:.5g}", flush=True)


if __name__ == "__main__":
    main()

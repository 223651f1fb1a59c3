"""A tensor-parallel MLP in BF16, with its tokens shared out too, replayed from a CUDA graph.

Usage: torchrun --nproc-per-node 4 tensor_parallel_mlp.py [TOKENS [HIDDEN]]
"""

import argparse
import os
import sys
from collections.abc import Callable

import torch
import torch.distributed as dist

import shunt


def replay_microseconds(work: Callable[[], None], replays: int = 20) -> float:
    work()  # PyTorch sets up cuBLAS in its first call, which it cannot do in a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    return float(1e3 * start.elapsed_time(end) / replays)


def run(team: shunt.Team, tokens: int, hidden: int) -> bool:
    torch.manual_seed(0)  # Every rank makes the whole problem, to check its part against.
    x = torch.randn(tokens, hidden, device="cuda", dtype=torch.bfloat16)
    up = torch.randn(4 * hidden, hidden, device="cuda", dtype=x.dtype) / hidden**0.5
    down = torch.randn(hidden, 4 * hidden, device="cuda", dtype=x.dtype) / (4 * hidden) ** 0.5
    own_x, own_up = x.chunk(team.size)[team.rank], up.chunk(team.size)[team.rank]
    own_down = down.chunk(team.size, dim=1)[team.rank].contiguous()

    workspace = team.empty((tokens, hidden), x.dtype)
    inner, out = x.new_empty(tokens, len(own_up)), torch.empty_like(own_x)
    options = shunt.Options(symmetric=True, equal_k=True)

    def layer() -> None:
        team.allgather_gemm(own_x, own_up.T, inner, workspace, options=options)
        inner.relu_()
        team.gemm_reduce_scatter(inner, own_down.T, out, workspace, options=options)

    microseconds = replay_microseconds(layer)
    team.check()
    expected = (own_x.float() @ up.float().T).relu() @ down.float().T
    error = float((out - expected).norm() / expected.norm())
    if team.rank == 0:
        print(f"{team.size} ranks, route {team.route}: {microseconds:.0f} us, error {error:.1e}")
    return error < 1e-2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokens", type=int, nargs="?", default=4096)
    parser.add_argument("hidden", type=int, nargs="?", default=4096)
    sizes = parser.parse_args()
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("gloo")
    if any(size < 1 or size % dist.get_world_size() for size in (sizes.tokens, sizes.hidden)):
        parser.error("both sizes must be multiples of the number of ranks")
    with shunt.Team.from_process_group() as team:
        is_right = run(team, sizes.tokens, sizes.hidden)
    dist.destroy_process_group()
    sys.exit(None if is_right else "the result is wrong")


if __name__ == "__main__":
    main()

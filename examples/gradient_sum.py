"""Data-parallel training, whose gradients lie in one symmetric tensor and are summed in one call.

Usage: torchrun --nproc-per-node 4 gradient_sum.py
"""

import copy
import os
import sys
import time

import torch
import torch.distributed as dist

import shunt

WIDTH, SAMPLES_EACH, STEPS, RATE = 2048, 64, 10, 1e-4


def train(model: torch.nn.Module, samples: torch.Tensor, team: shunt.Team | None) -> float:
    """Returns the seconds of the last step."""
    parameters = list(model.parameters())
    sizes = [parameter.numel() for parameter in parameters]
    gradients = team.empty(sum(sizes), torch.float32) if team else samples.new_empty(sum(sizes))
    for parameter, gradient in zip(parameters, gradients.split(sizes), strict=True):
        parameter.grad = gradient.view_as(parameter)
    optimizer = torch.optim.SGD(parameters, lr=RATE)
    for _ in range(STEPS):
        start = time.perf_counter()
        gradients.zero_()
        (model(samples) - samples).square().sum().backward()
        if team:
            team.allreduce(gradients, options=shunt.Options(symmetric=True))
        optimizer.step()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
    optimizer.zero_grad(set_to_none=True)
    return seconds


def main() -> None:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    layers = torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh(), torch.nn.Linear(WIDTH, WIDTH)
    model = torch.nn.Sequential(*layers).cuda()
    alone = copy.deepcopy(model)
    samples = torch.randn(SAMPLES_EACH * dist.get_world_size(), WIDTH, device="cuda")
    with shunt.Team.from_process_group() as team:
        seconds = train(model, samples.chunk(team.size)[team.rank], team)
        team.check()
    train(alone, samples, None)
    pairs = zip(model.parameters(), alone.parameters(), strict=True)
    error = max(float((ours - theirs).detach().abs().max()) for ours, theirs in pairs)
    if team.rank == 0:
        print(f"{team.size} ranks: {1e6 * seconds:.0f} us a step, error {error:.1e}")
    dist.destroy_process_group()
    sys.exit(None if error < 1e-5 else "the result is wrong")


if __name__ == "__main__":
    main()

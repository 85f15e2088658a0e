"""A rank of a tensor-parallel MLP: `parallel_mlp.py FOLDER RANK`. Rank 0 also runs it whole."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

import tensortui

RANKS, LAYERS, WIDTH, HIDDEN = 2, 2, 64, 256


def forward(folder, rank, ranks, biased_ranks):
    torch.manual_seed(0)
    x = torch.randn(1, 8, WIDTH)
    for layer in range(LAYERS):
        up, down = torch.randn(WIDTH, HIDDEN) / 8, torch.randn(HIDDEN, WIDTH) / 16
        bias = torch.randn(WIDTH)
        hidden = torch.nn.functional.gelu(x @ up.chunk(ranks, 1)[rank])
        partial = hidden @ down.chunk(ranks, 0)[rank] + bias * (rank in biased_ranks)
        tensortui.save(folder, f"act-{layer}", hidden)
        tensortui.save(folder, f"down-{layer}", partial)
        if ranks > 1:
            dist.all_reduce(partial)
        x = x + partial
        tensortui.save(folder, f"out-{layer}", x)


if __name__ == "__main__":
    root, rank = Path(sys.argv[1]), int(sys.argv[2])
    dist.init_process_group("gloo", f"file://{root}/meeting", rank=rank, world_size=RANKS)
    forward(root / f"right/rank{rank}", rank, RANKS, biased_ranks=[0])
    forward(root / f"wrong/rank{rank}", rank, RANKS, biased_ranks=range(RANKS))
    dist.destroy_process_group()
    if rank == 0:
        forward(root / "ref", 0, 1, biased_ranks=[0])

"""All-reduces under torchrun or its variables, checks every sum, and times it before and after a fault.

Nothing here knows of Weft: NCCL_NET_PLUGIN chooses it. scripts/torch-allreduce runs this on two lab hosts.
"""

import argparse
import datetime
import os
import subprocess
import sys
import time

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mib", type=int, default=32, help="the size of the tensor")
parser.add_argument("--steps", type=int, default=20, help="all-reduces in each phase")
parser.add_argument("--cut", help="a shell command that rank 0 runs after the first phase, to break a rail")
parser.add_argument("--mend", help="one that it runs after the second")
args = parser.parse_args()
if args.mib < 1 or args.steps < 1:
    parser.error("--mib and --steps must be above zero")
if not torch.cuda.is_available():
    sys.exit("NCCL needs a GPU, and this PyTorch finds none")

device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
torch.cuda.set_device(device)
dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=45))
rank, ranks = dist.get_rank(), dist.get_world_size()
# Whole numbers make the sums exact, and a prime period shows a block that is out of place.
pattern = torch.arange(args.mib << 18, dtype=torch.int32, device=device) % 65521


def step(number):
    tensor = pattern + number + rank
    torch.cuda.synchronize()
    start = time.perf_counter()
    dist.all_reduce(tensor)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    if not torch.equal(tensor, (pattern + number) * ranks + sum(range(ranks))):
        sys.exit(f"rank {rank}: wrong sums in step {number}")
    return seconds


def phase(name, first):
    times = [step(first + n) for n in range(args.steps)]
    if rank == 0:
        rate = args.steps * pattern.nbytes * 8 / sum(times) / 1e6
        print(f"{name}: sums correct, {rate:.0f} Mbit/s, slowest step {max(times) * 1e3:.0f} ms", flush=True)


def run_on_rank_0(command):
    if command and rank == 0:
        subprocess.run(command, shell=True, check=True)


step(0)  # which connects
phase("every rail", 1)
if args.cut:
    run_on_rank_0(args.cut)
    phase("after the cut", 1 + args.steps)
    run_on_rank_0(args.mend)
dist.destroy_process_group()

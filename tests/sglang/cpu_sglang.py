"""The `sglang` command on a machine with no GPU. SGLang itself is unchanged; its maths runs in PyTorch.

This is a file, and patches at import, because the server's child processes import it again.
"""

import os
import sys
from unittest.mock import Mock

os.environ |= {"SGLANG_USE_CPU_ENGINE": "1", "OMP_NUM_THREADS": "1", "TORCHDYNAMO_DISABLE": "1"}

import torch

CPU_FLAGS = [
    "--device=cpu",
    "--attention-backend=torch_native",
    "--disable-overlap-schedule",
    "--sleep-on-idle",
]


def missing_kernel(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return Mock(side_effect=NotImplementedError(f"{name} is a compiled kernel, and none is installed"))


for compiled in ("sgl_kernel", "torchvision._meta_registrations"):
    sys.modules[compiled] = type(sys)(compiled)
    sys.modules[compiled].__getattr__ = missing_kernel


@torch.library.custom_op("sgl_kernel::murmur_hash32_cpu", mutates_args=())
def seeded_noise(seeds: torch.Tensor, positions: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """The one kernel that `sampling_seed` needs: 32 random bits for each token of each row."""
    noise = torch.empty(len(seeds), len(columns), dtype=torch.int64)
    for row, seed, position in zip(noise, seeds.tolist(), positions.tolist(), strict=True):
        row.random_(2**32, generator=torch.Generator().manual_seed(hash((seed, position))))
    return noise


if __name__ == "__main__":
    from sglang.cli.main import main

    sys.argv += CPU_FLAGS
    main()

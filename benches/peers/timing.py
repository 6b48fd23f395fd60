"""What the peer benchmarks share."""

import statistics
import time
from collections.abc import Callable

import torch

SECONDS = 2.0
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

# As burn does on tensor cores.
torch.backends.cuda.matmul.allow_tf32 = True


def median_seconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)

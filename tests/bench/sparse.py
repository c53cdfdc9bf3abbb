"""Times the example's sparse product against SciPy's, on one thread. Needs SciPy and `weft`."""

import os
import statistics
import time
from functools import partial
from importlib import import_module
from pathlib import Path

os.environ["HL_NUM_THREADS"] = "1"
np, sparse, weft = (import_module(name) for name in ("numpy", "scipy.sparse", "weft"))

ROWS, ENTRIES, ROUNDS, CALLS = 20_000, 10, 30, 50
product = weft.compile(Path(__file__).parents[2] / "examples/recipes/sparse_product.weft")
random = np.random.default_rng(0)

for name, lengths in ("equal", np.full(ROWS, ENTRIES)), ("varied", random.poisson(ENTRIES, ROWS)):
    start = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    column = random.integers(0, ROWS, start[-1], np.int32)
    value, v = random.random(start[-1], np.float32), random.random(ROWS, np.float32)
    matrix, out = sparse.csr_matrix((value, column, start), (ROWS, ROWS)), np.empty_like(v)
    calls = {
        "Weft": partial(product, start, column, value, v, out=out),
        "SciPy": partial(matrix.__matmul__, v),
    }
    times = {who: [] for who in calls}
    for _ in range(ROUNDS):
        for who, call in calls.items():
            for _ in range(CALLS):
                before = time.perf_counter()
                call()
                times[who].append(time.perf_counter() - before)
    np.testing.assert_allclose(out, matrix @ v, rtol=1e-4)
    print(name, *(f"{who} {statistics.median(each) * 1e6:.0f} us" for who, each in times.items()))

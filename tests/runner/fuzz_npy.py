"""fuzz_npy.py FUZZER [FLAGS]: runs the fuzzer, starting from files that NumPy wrote."""

import itertools
import subprocess
import sys
import tempfile

import numpy as np

with tempfile.TemporaryDirectory() as folder:
    kinds = itertools.product(("b1", "u1", ">i2", "u8", "f2", ">f8"), ((), (0, 3), (2, 1, 3)), "CF")
    for number, (element, shape, order) in enumerate(kinds):
        with open(f"{folder}/{number}.npy", "wb") as file:
            np.lib.format.write_array(file, np.ones(shape, element, order), (1 + number % 3, 0))
    sys.exit(subprocess.run([*sys.argv[1:], "-max_len=512", folder], check=False).returncode)

"""Compiles Weft pipelines and calls them on NumPy, PyTorch, CuPy, JAX and Dask arrays.

    box = weft.compile("box.weft", target="host-cuda", radius=2)
    smooth = box(image)

An array's last axis is the pipeline's first dimension: `src: u8[x, y]` is indexed `src[y, x]`.
"""

from ._arrays import Placed
from ._compile import compile
from ._errors import CompileError, Error, PipelineError
from ._native import VERSION
from ._pipeline import Pipeline, load

__all__ = ["CompileError", "Error", "Pipeline", "PipelineError", "Placed", "compile", "load"]
__version__: str = VERSION

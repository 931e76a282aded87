"""Many inputs on threads or on a Dask cluster. A run can be resumed, and joined in a mosaic."""

from landcover.batch.results import BatchResult, InputResult
from landcover.batch.run import run_batch

__all__ = ["BatchResult", "InputResult", "run_batch"]

"""A file for each chart. Each answers one question, in a title that is worded in sentences/."""

import os

# As NumPy loads, its BLAS starts a thread for each core, and each spins for a tenth of a second.
# A chart has no use for them. The setting is taken back, so that no user's program inherits it.
if (_THREADS := "OPENBLAS_NUM_THREADS") not in os.environ:
    os.environ[_THREADS] = "1"
    try:
        import numpy  # noqa: F401
    finally:
        del os.environ[_THREADS]

import os

from threadpoolctl import threadpool_limits

# Test workers already use every core. A pytest plugin may have loaded NumPy, which then ignores the variable.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
threadpool_limits(1, "blas")
os.environ.setdefault("MPLBACKEND", "Agg")

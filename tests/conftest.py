import os

# The tests fill every core, and BLAS's idle threads would spin on them. Child processes inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SLOW_FILES = ("test_docs.py", "test_ray.py", "test_faults.py", "test_store.py")


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no core waits for them at the end."""
    items.sort(key=lambda item: item.path.name not in SLOW_FILES)

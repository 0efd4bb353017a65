"""Running tasks on threads, on local worker processes or on a Dask cluster, and a cache that tasks share."""

"""The archive: files in, Parquet datasets out, on Dask. Only `batch` and `summary` load without the extra."""

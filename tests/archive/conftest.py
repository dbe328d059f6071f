"""Packages that the GPU tests run without are imported inside the fixtures."""

from pathlib import Path

import pytest

import gpurange as gr


@pytest.fixture(scope="session")
def write_scans(box_depth):
    from PIL import Image

    def write(folder, names, first_seed=0):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "camera.txt").write_text("90 0 31.5\n0 90 23.5\n0 0 1")
        for seed, name in enumerate(names, first_seed):
            Image.fromarray(box_depth(seed)).save(folder / name, "PNG")
        return folder

    return write


@pytest.fixture(scope="session")
def datasets():
    """Each dataset's rows in a fixed order, once pandas and DuckDB agree on their number."""

    def read(folder):
        import duckdb
        import pandas as pd

        found = {}
        for name in ("scans", "faces", "detections", "relations"):
            frame = pd.read_parquet(folder / name)
            with duckdb.connect() as database:
                assert len(database.read_parquet(f"{folder}/{name}/*.parquet").fetchall()) == len(frame)
            found[name] = frame.sort_values(list(frame.columns[:4]), ignore_index=True)
        return found

    return read


@pytest.fixture(scope="module")
def client():
    """Of a Dask cluster of threads in this process."""
    from distributed import Client, LocalCluster

    from gpurange.archive import cluster

    options = {"processes": False, "protocol": "tcp://", "n_workers": 1, "threads_per_worker": 2}
    with (
        LocalCluster(**cluster._LOCAL | options | {"security": None}) as threads,
        Client(threads, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def batch(client, tmp_path):
    return lambda inputs, output=tmp_path / "out", **options: gr.batch(inputs, output, scheduler=client, **options)


@pytest.fixture
def scans(tmp_path, write_scans):
    return write_scans(tmp_path / "in", [f"{n}.png" for n in range(6)])


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read."""
    from gpurange.archive import worker

    names, images = [], worker._images
    monkeypatch.setattr(worker, "_images", lambda name, options: names.append(Path(name).name) or images(name, options))
    return names


@pytest.fixture(scope="session")
def contents():
    return lambda folder: {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="session")
def assert_same():
    """For two results of `datasets`."""
    import pandas as pd

    def check(ours, theirs):
        for name in theirs:
            pd.testing.assert_frame_equal(ours[name], theirs[name], check_exact=True)

    return check

import pytest


@pytest.fixture(scope="session")
def write_scans(box_depth):
    from PIL import Image  # not at the top, because the GPU tests run without it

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

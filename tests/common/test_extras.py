import tomllib
from pathlib import Path

from gpurange.common.extras import EXTRAS


def test_every_feature_extra_is_listed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    declared = {extra for extra in project["optional-dependencies"] if not extra.startswith(("cuda", "cuml"))}
    assert EXTRAS.keys() == declared - {"all", "test", "dev"}

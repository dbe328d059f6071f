import subprocess
import sys
from pathlib import Path

import pytest

import gpurange as gr


@pytest.mark.parametrize("name", gr.__all__)
def test_every_public_name_loads(name):
    assert getattr(gr, name).__name__ == name


def test_a_misspelt_name():
    with pytest.raises(AttributeError, match="segmnet"):
        _ = gr.segmnet


def test_importing_and_asking_for_help_load_nothing_heavy():
    program = (
        "import sys; from gpurange.cli import app; app(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(gr.__file__).parents[1], capture_output=True)

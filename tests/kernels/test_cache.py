"""Starting in the places where lines are deployed. Each run is a new process, with a package of one small kernel."""

import ctypes
import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it takes away the right to write as Linux does")

KERNEL = """
from gpurange_kernels.runtime.language import cells

def helper(value):
    return value + 1

def count_up(numbers):
    for _, _, i in cells(1, 1, numbers.shape[0]):
        numbers[i] = helper(i)
"""
SCRIPT = """
import sys
import numpy as np
from counting import count_up
from gpurange.common.devices import resolve_device

device = resolve_device(sys.argv[1])
numbers = device.full(3, 7, np.int32)
device.run(count_up, numbers)
print(device.download(numbers).tolist())
"""
_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE = 24, 1


def _obey_permissions():
    """Root gives up, for the program that follows, its right to write anywhere."""
    ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, 0, 0, 0)


def _fill_the_disk():
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


class Install:
    def __init__(self, root):
        self.root, self.package, self.home = root, root / "site", root / "home"
        for folder in (self.package, self.home):
            folder.mkdir()
        (self.package / "counting.py").write_text(KERNEL)

    def run(self, device="cpu", before=_obey_permissions, expected="[1, 2, 3]", **settings):
        """What the run says on standard error."""
        unset = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "CUPY_CACHE_DIR")
        environment = {name: value for name, value in os.environ.items() if name not in unset} | settings
        environment |= {"HOME": str(self.home), "PYTHONPATH": os.pathsep.join([str(self.package), *sys.path])}
        command = [sys.executable, "-B", "-c", SCRIPT, device]
        done = subprocess.run(
            command, env=environment, cwd=self.root, preexec_fn=before, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr

    def builds(self, pattern="*.nbc"):
        return sorted(self.root.rglob(pattern))

    def make_read_only(self):
        for path in [self.root, *self.root.rglob("*")]:
            path.chmod(0o555)
        if not subprocess.run(["touch", self.home / "x"], preexec_fn=_obey_permissions, capture_output=True).returncode:
            pytest.skip("this user can write anywhere")


@pytest.fixture
def install(tmp_path):
    yield Install(tmp_path)
    for path in [tmp_path, *tmp_path.rglob("*")]:
        path.chmod(0o755)


def test_a_stored_build_is_loaded_without_lowering_its_kernel_or_importing_the_compiler(install, monkeypatch):
    install.run()
    no_lowering = "from gpurange_kernels.runtime.targets import lowering\ndel lowering.lower\n"
    monkeypatch.setitem(globals(), "SCRIPT", f"{no_lowering}{SCRIPT}assert 'numba.np.arraymath' not in sys.modules")
    assert install.run() == ""


def test_a_read_only_install_with_no_writable_home_uses_its_builds(install):
    assert "compiling" in install.run()
    install.make_read_only()
    assert install.run() == ""


def test_a_read_only_install_keeps_its_builds_at_home(install):
    install.make_read_only()
    install.home.chmod(0o755)
    assert "compiling" in install.run()
    assert [build.is_relative_to(install.home) for build in install.builds()] == [True]
    assert install.run() == ""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_runs_with_no_cache_at_all(install, device):
    install.make_read_only()
    warnings = install.run(device).count("compiled code cannot be kept")
    assert warnings == 1 or device == "cuda"  # CuPy's builds then go in gpurange's own package, if that is writable


def test_a_full_disk_leaves_no_part_of_a_build(install):
    assert "set NUMBA_CACHE_DIR to a writable folder" in install.run(before=_fill_the_disk)
    assert [path.name for path in install.root.rglob("*") if path.is_file()] == ["counting.py"]


@pytest.mark.parametrize("damage", [lambda build: b"", lambda build: build[:-9] + bytes(9)], ids=["empty", "changed"])
@pytest.mark.parametrize(
    ("device", "pattern"), [("cpu", "*.nbc"), pytest.param("cuda", "*.cubin", marks=pytest.mark.gpu)]
)
def test_a_damaged_build_is_made_again(install, damage, device, pattern):
    install.run(device)
    for build in install.builds(pattern):
        build.write_bytes(damage(build.read_bytes()))
    assert "compiling" in install.run(device)
    assert install.run(device) == ""


@pytest.mark.gpu
def test_cupys_builds_are_read_from_a_folder_that_cannot_be_written(install):
    install.run("cuda")
    install.make_read_only()
    assert install.run("cuda") == ""
    install.builds("*.cubin")[0].chmod(0)
    (install.package / "counting.py").chmod(0o755)
    (install.package / "counting.py").write_text(KERNEL.replace("+ 1", "+ 2"))
    assert "set CUPY_CACHE_DIR to a writable folder" in install.run("cuda", expected="[2, 3, 4]")


def test_a_changed_helper_is_compiled_again(install):
    install.run()
    (install.package / "counting.py").write_text(KERNEL.replace("+ 1", "+ 2"))
    assert "compiling" in install.run(expected="[2, 3, 4]")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the level is one of x86's")
def test_builds_for_a_level_of_cpu_do_not_depend_on_the_machine(install):
    """The Dockerfile of docs/production.md. The second run is told that it has another CPU."""
    level = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": ""}
    install.run()
    install.run(**level)
    (install.package / "counting.py").write_text(
        "import llvmlite.binding as llvm\n"
        "llvm.get_host_cpu_name = lambda: 'nehalem'\n"
        "llvm.get_host_cpu_features = lambda: llvm.FeatureMap({'sse2': True})\n" + KERNEL
    )
    assert install.run(**level) == ""
    assert "compiling" in install.run()

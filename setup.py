"""Has Autotools build Shunt, and puts the command and the libraries into the Python package.

configure reads MPICC, OTHER_MPICCS, NVCC and CUDA_ARCHS from the environment.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

SOURCE = Path(__file__).resolve().parent


class BuildWithAutotools(build_py):
    def run(self) -> None:
        super().run()
        if not (SOURCE / "configure").exists():
            subprocess.run(["autoreconf", "-i", SOURCE], check=True)
        with tempfile.TemporaryDirectory() as work:
            for command in (
                [f"{SOURCE}/configure", "--prefix=/wheel", "--sysconfdir=/etc", "LDFLAGS=-s"],
                ["make", f"-j{len(os.sched_getaffinity(0))}", "install", f"DESTDIR={work}/root"],
            ):
                subprocess.run(command, cwd=work, check=True)
            # libshunt.so itself is left out, since it is linked with this host's MPI.
            for folder in "bin", "include", "lib/shunt":
                target = Path(self.build_lib, "shunt/_prefix", folder)
                shutil.copytree(Path(work, "root/wheel", folder), target, dirs_exist_ok=True)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=re.findall(r"AC_INIT\(\[Shunt\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())[0],
    distclass=BinaryDistribution,
    cmdclass={"build_py": BuildWithAutotools, "bdist_wheel": WheelForAnyPython},
)

"""Builds the libraries and plugins with the project's own build system, into the Python package.

QMAT_CONFIGURE_FLAGS holds further options for configure.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import cffi
from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

TOP = Path(__file__).resolve().parent
HEADERS = ["core/include/qmat.h", "reader/include/qmat_gguf.h"]

# Libtool writes no run path for a folder of the system, which leaves only the relative ones. The
# command is not built, and nothing else needs cJSON.
OPTIONS = ["--libdir=/usr/lib", "--disable-dependency-tracking", "CJSON_CFLAGS= ", "CJSON_LIBS= "]


def build_libraries(target: Path) -> None:
    if not (TOP / "configure").exists():
        subprocess.run(["autoreconf", "--install"], cwd=TOP, check=True)
    options = OPTIONS + shlex.split(os.environ.get("QMAT_CONFIGURE_FLAGS", ""))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["sh", str(TOP / "configure"), *options], cwd=folder, check=True)
        make = ["make", f"-j{len(os.sched_getaffinity(0))}", f"DESTDIR={folder}/staged"]
        subprocess.run([*make, "install-libraries"], cwd=folder, check=True)

        # A wheel holds no links, so each library goes in under its soname alone.
        staged = Path(folder, "staged/usr/lib")
        shutil.rmtree(target, ignore_errors=True)
        (target / "qmat").mkdir(parents=True)
        for library in [*staged.glob("*.so.?"), *staged.glob("qmat/*.so")]:
            shutil.copy(library, target / library.relative_to(staged))


def bind_headers(target: Path) -> None:
    """cffi takes C without directives, and has the standard integer types built in."""
    text = re.sub(r"(?m)^#include .*", "", "".join((TOP / name).read_text() for name in HEADERS))
    command = [*shlex.split(os.environ.get("CC", "cc")), "-E", "-P", "-D__attribute__(x)=", "-"]
    ffi = cffi.FFI()
    ffi.cdef(subprocess.check_output(command, input=text, text=True))
    ffi.set_source("qmat._ffi", None)
    ffi.emit_python_code(str(target))


class BuildWithLibraries(build_py):
    def run(self) -> None:
        super().run()
        package = Path(self.build_lib, "qmat")
        bind_headers(package / "_ffi.py")
        build_libraries(package / "lib")


class ForOnePlatform(Distribution):
    def has_ext_modules(self) -> bool:
        return True


if __name__ == "__main__":
    setup(
        version=re.findall(r"AC_INIT\(\[qmat\], \[(.*?)\]", (TOP / "configure.ac").read_text())[0],
        cmdclass={"build_py": BuildWithLibraries},
        distclass=ForOnePlatform,
    )

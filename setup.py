"""Compiles the client library into the Python package, without Bazel."""

import os
import shutil
from glob import glob

from setuptools import Extension, setup  # type: ignore
from setuptools.command.build_ext import build_ext  # type: ignore
from wheel.bdist_wheel import bdist_wheel  # type: ignore


class BuildPlainLibrary(build_ext):  # type: ignore
    """ctypes loads the library, so its name carries no interpreter's tag."""

    def get_ext_filename(self, name: str) -> str:
        return name.replace(".", "/") + ".so"

    def build_extension(self, extension: Extension) -> None:
        # `./dev package` passes the library that Bazel built, and that the tests ran on.
        if built := os.environ.get("NICD_PYTHON_LIBRARY"):
            target = self.get_ext_fullpath(extension.name)
            self.mkpath(os.path.dirname(target))
            shutil.copyfile(built, target)
        else:
            super().build_extension(extension)


class WheelForAnyPython(bdist_wheel):  # type: ignore
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


FOLDERS = ["client/python", "client/lib", "client/streams", "client/streams/*", "shm"]
sources = [path for folder in FOLDERS for path in glob(folder + "/*.cc")]
headers = [path for folder in FOLDERS for path in glob(folder + "/*.h")]
setup(
    ext_modules=[Extension(
        "nicd.libnicd-python",
        sources=sorted(path for path in sources if not path.endswith("_test.cc")),
        depends=glob("client/include/nicd/*") + headers,
        include_dirs=[".", "client/include"],
        extra_compile_args=["-std=c++20", "-g0", "-fno-exceptions", "-fno-rtti",
                            "-fvisibility=hidden"],
        extra_link_args=["-Wl,--as-needed", "-Wl,-Bsymbolic", "-Wl,-z,defs"],
    )],
    cmdclass={"build_ext": BuildPlainLibrary, "bdist_wheel": WheelForAnyPython},
    # `build` would be Bazel's BUILD on a file system that ignores case.
    options={"build": {"build_base": "build-python"}},
)

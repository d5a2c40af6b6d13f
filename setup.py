"""Build the Cython backend. Without a C compiler the install goes on without it."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

# Not -ffast-math: it hides NaN, and turns off denormals for the whole process.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-fno-trapping-math", "-fno-math-errno"]
FOLDER = "fastlr/backends"

backend = Extension(
    "fastlr.backends._compiled",
    [f"{FOLDER}/_compiled.pyx"],
    include_dirs=[FOLDER],
    extra_compile_args=FLAGS,
)
extensions = cythonize([backend], build_dir="build")
for extension in extensions:
    extension.optional = True  # cythonize drops this flag
setup(ext_modules=extensions)

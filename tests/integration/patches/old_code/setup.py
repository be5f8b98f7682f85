from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension


def version():
    exec("release = '1.2'")
    return locals()["release"]


setup(
    name="old",
    version=version(),
    ext_modules=[CUDAExtension("old", ["host.cpp", "kernels.cu"])],
    cmdclass={"build_ext": BuildExtension},
)

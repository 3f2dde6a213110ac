# Clang with libFuzzer, for ./dev fuzz. It uses the C++ library and the linker of environment.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22=22.1.0
  - compiler-rt22_linux-64=22.1.0
  - llvm-tools-22=22.1.0

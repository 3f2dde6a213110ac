# Everything that building and testing silt needs. ./dev creates it in .dev/env.
name: silt
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=15
  - sysroot_linux-64=2.28
  - cmake=4
  - ninja=1.13
  - ccache=4
  - clang-tools=22.1.0
  # For the built-in headers, which clang-tidy needs.
  - clang-22=22.1.0
  # For npm, which has DuckDB's library and Azurite.
  - nodejs=22
  - aws-sdk-cpp=1.11
  - azure-identity-cpp=1.13
  - azure-storage-blobs-cpp=12.18
  - cli11=2.7
  - cpp-httplib=0.43
  - croaring=4.7
  - expat=2
  - fmt=12
  # The other build links a library under the GPL.
  - libarchive=3.8=lgpl*
  - libcurl=8
  - libedit=3.1
  - libpq=18
  - libprotobuf=7
  - librdkafka=2.14
  - libsqlite=3
  - mariadb-connector-c=3.4
  - nanobind=2.12
  - nlohmann_json=3.12
  - simdjson=4.6
  - snappy=1.2
  - xxhash=0.8
  - yaml-cpp=0.8
  - zlib=1.3
  - zstd=1.5
  - gtest=1.18
  - patchelf=0.19
  - python=3.12
  - pip

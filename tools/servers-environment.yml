# The servers of the tests and benchmarks. ./dev creates it in .dev/servers.
name: silt-servers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=18
  - mysql-server=9.6
  - mysql-client=9.6
  - minio-server=2025.01.20

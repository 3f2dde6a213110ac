# For its headers, and to test the wheel in.
name: python3.11
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11

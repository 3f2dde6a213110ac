# Java for the tests against Spark. ./dev test --all creates it in .dev/java.
name: silt-java
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk=17

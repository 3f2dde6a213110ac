# Builds with sanitizers, each in a folder of its own below build/. Sourced by ./dev.

export UBSAN_OPTIONS=print_stacktrace=1

# build_in FOLDER TARGET...
build_in() {
  cmake --build "$1" --parallel "$(nproc)" --target "${@:2}" >&2
}

# Neither is optimized, since compiling takes far longer than the tests do.
sanitize() {
  case ${1:-} in
    address)
      need_python
      configure build/address -DCMAKE_BUILD_TYPE=None -DSILT_SANITIZE=address,undefined
      build_in build/address unit_tests silt
      build/address/unit_tests --gtest_brief=1
      SILT_PROGRAM=$root/build/address/silt pytest --quiet --numprocesses "$(nproc)" \
        tests/scenarios tests/program/test_indexes.py "${@:2}" \
        -k "operations/ or rebuil or one-commit or views/choice or (without and repeat)"
      ;;
    thread)
      need_python
      need_servers
      configure build/thread -DCMAKE_BUILD_TYPE=None -DSILT_SANITIZE=thread
      build_in build/thread silt
      export TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1"
      TSAN_OPTIONS+=" suppressions=$root/tools/tsan-suppressions.txt"
      SILT_PROGRAM=$root/build/thread/silt pytest --quiet --numprocesses "$(nproc)" "${@:2}" \
        tests/program/test_{concurrency,continuous,parallel_models,serve,threads}.py \
        tests/program/test_indexes.py::test_racing_merges_through_indexes_insert_a_new_key_once \
        tests/databases/test_shared_log.py::test_{balances_agree_after_every_run,the_server_decodes_its_log_once}
      ;;
    *)
      usage >&2
      exit 2
      ;;
  esac
}

install_fuzzer() {
  create_environment "$state/fuzzer" tools/fuzz-environment.yml
}

fuzz() {
  local gcc options
  need_python
  once fuzzer tools/fuzz-environment.yml
  gcc=$(echo "$env_dir"/bin/*-conda-linux-gnu-g++)
  options="--target=$($gcc -dumpmachine) --sysroot=$($gcc -print-sysroot) -isystem $env_dir/include"
  options+=" --gcc-install-dir=$(dirname "$($gcc -print-libgcc-file-name)") -O1"
  configure build/fuzz -DCMAKE_BUILD_TYPE=None -DSILT_SANITIZE=address,undefined,fuzzer-no-link \
    -DCMAKE_CXX_COMPILER="$state/fuzzer/bin/clang++-22" -DCMAKE_CXX_FLAGS="$options" \
    -DCMAKE_EXE_LINKER_FLAGS="--ld-path=${gcc%g++}ld -L$env_dir/lib -Wl,-rpath,$env_dir/lib"
  # Some seeds are files that silt writes.
  build silt
  build_in build/fuzz fuzzer
  ASAN_SYMBOLIZER_PATH=$state/fuzzer/bin/llvm-symbolizer-22 PYTHONPATH=$root/tests \
    python -m tests.fuzz "$@"
}

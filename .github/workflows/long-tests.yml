# kvproof's own tests that take too long for .ci/run.
name: long tests

on:
  schedule:
    - cron: "47 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        command:
          - scripts/test --label-regex nightly
          - scripts/run faults --measure
          - scripts/run explore
          - scripts/mutate
          - scripts/fuzz 600
          - scripts/test-cluster
          - scripts/test-engines
          - scripts/test-others
          - scripts/prove-engines
          - scripts/check-engines shipped_bugs
          - scripts/check-engines matrix --coverage
          - scripts/check-engines planted
          - scripts/check-engines planted --engine sglang
          - scripts/check-engines waits
          - scripts/check-engines recorded_steps
          - scripts/check-engines layouts
          - scripts/test-tritons
          - KVPROOF_KERNELS=200 scripts/test-python tests/python/test_triton_soundness.py
    steps:
      - uses: actions/checkout@v6
      - run: ${{ matrix.command }}

  # Each installs its engine's newest release. It fails if the adapter no longer fits that, as it
  # does for a cause that is not known.
  newest:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        engine: [vllm, sglang]
    steps:
      - uses: actions/checkout@v6
      - run: scripts/check-engines matrix --engine ${{ matrix.engine }} --release newest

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
          - scripts/test-tritons
          - KVPROOF_KERNELS=200 scripts/test-python tests/python/test_triton_soundness.py
    steps:
      - uses: actions/checkout@v6
      - run: ${{ matrix.command }}

  # The models' configs are not ours to commit. The repository's variable DATA_URL names a .tar.gz
  # of them; see KVPROOF_DATA in docs/contributing.md. The last four install each engine's newest
  # release. They fail if the adapter no longer fits that, as they do for a cause that is not known.
  engines:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        arguments:
          - shipped_bugs
          - matrix --coverage
          - planted
          - planted --engine sglang
          - waits
          - recorded_steps
          - layouts
          - matrix
          - matrix --engine sglang
          - hunt --time 14400
          - reproducers
    env:
      DATA_URL: ${{ vars.DATA_URL }}
      KVPROOF_DATA: ${{ github.workspace }}/.cache/data
    steps:
      - uses: actions/checkout@v6
      - run: |
          mkdir -p "$KVPROOF_DATA"
          curl --fail --location --output "$RUNNER_TEMP/data.tar.gz" "${DATA_URL:?is not set}"
          tar --extract --file "$RUNNER_TEMP/data.tar.gz" --directory "$KVPROOF_DATA"
      - run: scripts/check-engines ${{ matrix.arguments }}
      - if: ${{ !cancelled() && startsWith(matrix.arguments, 'hunt') }}
        uses: actions/upload-artifact@v6
        with: { name: hunt, path: failures/hunt, overwrite: true }

# A night of fuzzing. To fuzz your own code, copy this file to your repository and set the
# values under `env`. docs/nightly.md explains it.
name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

env:
  KVPROOF_REPOSITORY: ${{ github.repository }}
  SUBJECT: "" # module:factory or file.py:factory. Empty for kvproof's own cache.
  FLAGS: "" # More for `check`, such as "--contract kv_write" or "--wiring --set ...".
  INSTALL: "" # What pip must install for the subject, such as ".".
  KNOWN: "" # A file of known failures.
  TIME: 5h

permissions:
  contents: read

# Two nights at once would each lose the other's corpus.
concurrency: nightly

jobs:
  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          repository: ${{ env.KVPROOF_REPOSITORY }}
      - run: scripts/wheel
      - uses: actions/upload-artifact@v6
        with: { name: wheel, path: dist }

  shard:
    needs: wheel
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v6
      - &download
        uses: actions/download-artifact@v7
        with: { name: wheel, path: kvproof-wheel }
      - &install
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install kvproof-wheel/*.whl
          echo "$RUNNER_TEMP/venv/bin" >>"$GITHUB_PATH"
      - if: env.INSTALL != ''
        run: echo "$INSTALL" | xargs pip install
      - &restore
        uses: actions/cache/restore@v5
        with:
          path: night/corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-
      - name: Fuzz
        env:
          SHARD: ${{ strategy.job-index }}/${{ strategy.job-total }}
        # A violation is left to the report, which knows the known ones.
        run: |
          read -ra flags <<<"$FLAGS"
          kvproof check ${SUBJECT:+--subject "$SUBJECT"} "${flags[@]}" --time "$TIME" \
            --seed "$GITHUB_RUN_ID" --shard "$SHARD" --corpus night/corpus --out night/out || (($? == 1))
      - if: always()
        uses: actions/upload-artifact@v6
        with: { name: "shard-${{ matrix.shard }}", path: night, overwrite: true }

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - *download
      - *install
      - *restore
      - uses: actions/download-artifact@v7
        with: { pattern: shard-*, path: shards }
      - name: Merge
        run: |
          kvproof merge shards ${KNOWN:+--known "$KNOWN"} --corpus night/corpus \
            --out night/failures --junit night/failures/junit.xml
      - name: Canary
        if: ${{ !cancelled() }}
        # A bug that is planted must come out of the same steps as a red report.
        run: |
          kvproof check --fault eager-prune --histories 2000 --seed 1 --shard 0/1 \
            --out canary/shard || (($? == 1))
          status=0
          kvproof merge canary/shard --out canary/failures --junit canary/junit.xml || status=$?
          ((status == 1))
          grep --quiet '<failure' canary/junit.xml
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: night/corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with: { name: failures, path: night/failures, overwrite: true }

  # Runs if the repository's variable GPU_RUNNER names a runner with an NVIDIA card and nvcc.
  gpu:
    if: vars.GPU_RUNNER != ''
    runs-on: ${{ vars.GPU_RUNNER }}
    steps:
      - uses: actions/checkout@v6
        with:
          repository: ${{ env.KVPROOF_REPOSITORY }}
      - run: KVPROOF_REQUIRE_BACKEND=cuda scripts/test --tests-regex '/cuda$'
      - run: scripts/run check --backend cuda --time 1h --junit failures/junit.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with: { name: gpu-failures, path: failures, overwrite: true }

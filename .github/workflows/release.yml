# Builds the wheels of a release, tries them beside vLLM, and attaches them to the release.
name: release

on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/wheel 3.12 3.11 3.10
      - uses: actions/upload-artifact@v6
        with: { name: wheels, path: dist }

  install:
    needs: wheels
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        # vLLM needs Python 3.11.
        include:
          - { python: "3.11", package: "dist/*-cp311-*.whl" }
          - { python: "3.12", package: "dist/*-abi3-*.whl" }
          - { python: "3.13", package: "dist/*-abi3-*.whl" }
          - { python: "3.12", package: '"git+file://$PWD@$GITHUB_SHA"' }
    steps:
      - uses: actions/checkout@v6
        with: { fetch-depth: 0 }
      - uses: actions/setup-python@v6
        with: { python-version: "${{ matrix.python }}" }
      - &download
        uses: actions/download-artifact@v7
        with: { name: wheels, path: dist }
      - run: scripts/test-install ${{ matrix.package }}

  attach:
    if: github.event_name == 'release'
    needs: install
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - *download
      - run: gh release upload "$GITHUB_REF_NAME" dist/*.whl --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}

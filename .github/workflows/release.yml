# A tag such as v1.2.3 makes a draft release with an archive for each platform. A manual run only builds the archives.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

env:
  # `rust-version` in Cargo.toml.
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  checks:
    uses: ./.github/workflows/checks.yml

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo package --locked --workspace --exclude xtask --exclude parser-checks

  archives:
    strategy:
      fail-fast: false
      matrix:
        # A Linux program needs a glibc as new as its builder's, so these are the oldest Ubuntu images.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, windows-2025, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
      - if: runner.os == 'Linux'
        run: |
          .ci/install-cuda "$RUNNER_TEMP/cuda"
          echo "CUDA_LIBRARY_PATH=$RUNNER_TEMP/cuda" >>"$GITHUB_ENV"
      - run: cargo xtask dist
      - uses: actions/upload-artifact@v6
        with:
          name: archive-${{ matrix.runner }}
          path: target/dist/*
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [checks, packages, archives]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Check that the archives have the tag's version, and their checksums
        working-directory: dist
        run: sha256sum --check "nnue-cli-${GITHUB_REF_NAME#v}"-*.sha256
      - name: Take the version's section of the changelog
        run: |
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { is_selected = $2 == version; next } is_selected' CHANGELOG.md >notes.md
          test -s notes.md
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file notes.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}

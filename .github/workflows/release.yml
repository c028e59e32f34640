# Builds the wheels, the sdist, the npm tarball and the gateway binaries, and runs an example on each.
# A tag such as v0.1.0 also puts them in a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # The addon and the gateway need the glibc that they were built on, so Linux uses the oldest runners.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025, suffix: .exe }
          - { target: aarch64-pc-windows-msvc, runner: windows-11-arm, suffix: .exe }
    env:
      TARGET: ${{ matrix.target }}
      GATEWAY: agentwicket${{ matrix.suffix }}
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable

      - name: Check the tag against the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./package.json").version')"

      - name: Build the gateway
        run: |
          cargo build --release --locked
          "target/release/$GATEWAY" --version
          mkdir out
          tar -czf "out/agentwicket-$TARGET.tar.gz" LICENSE -C target/release "$GATEWAY"

      - name: Build the addon
        run: |
          npm ci
          node examples/node/main.mjs

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --locked --out out --target-dir target/wheel
      - name: Try the wheel
        run: |
          python -m pip install out/*.whl
          python examples/python/main.py

      - uses: actions/upload-artifact@v4
        with:
          name: release-${{ matrix.target }}
          path: out
      - uses: actions/upload-artifact@v4
        with:
          name: node-${{ matrix.target }}
          path: bindings-node/dist

  pack:
    name: sdist and npm tarball
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out out

      - uses: actions/download-artifact@v5
        with:
          pattern: node-*
          path: target/node
      - name: Pack every addon into one tarball
        run: |
          cp -r target/node/node-x86_64-unknown-linux-gnu bindings-node/dist
          cp target/node/*/*.node bindings-node/dist
          # `prepare` would build again, and leave this machine's addon alone.
          npm pkg delete scripts.prepare
          npm pack --pack-destination "$RUNNER_TEMP"
          cp examples/node/main.mjs "$RUNNER_TEMP"
          (cd "$RUNNER_TEMP" && npm install ./agentwicket-*.tgz && node main.mjs)

      - uses: actions/upload-artifact@v4
        with:
          name: release-sdist
          path: out
      - uses: actions/upload-artifact@v4
        with:
          name: release-npm
          path: ${{ runner.temp }}/agentwicket-*.tgz

  release:
    if: github.ref_type == 'tag'
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: release-*
          merge-multiple: true
          path: out
      - run: gh release create "$GITHUB_REF_NAME" out/* --repo "$GITHUB_REPOSITORY" --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

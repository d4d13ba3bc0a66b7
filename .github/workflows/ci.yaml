name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false # The checks run as root, whose caches lie elsewhere.
      - run: sudo env "PATH=$PATH" .ci/run

  compile:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        os: [darwin, windows]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go build ./cmd/kubectl-accel
        env:
          GOOS: ${{ matrix.os }}

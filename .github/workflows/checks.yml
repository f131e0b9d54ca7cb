# Runs `.ci/run`, which says that it skips the recordings: they are not in the repository.
name: Checks
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: rust:1.95-bookworm
      # Real clients run in a network namespace that has only loopback.
      options: --privileged --shm-size 1g
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: apt-get update -qq && apt-get install -qq -y --no-install-recommends python3-venv
      - run: rustup component add clippy rustfmt
      - run: .ci/run

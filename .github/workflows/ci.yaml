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
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: .tools
          key: tools-${{ hashFiles('hack/tools', 'hack/go/**') }}
      - name: Allow the user namespace in which the image is run
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
  advisories:
    # Apart from the tests, because a new advisory can fail a commit that passed yesterday.
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: hack/tools lint && .tools/bin/cargo-deny check advisories

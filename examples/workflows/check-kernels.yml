# Checks each kernel under every Triton from the project's own up to the newest release. It needs no GPU.
# Set the repository variable TRIAGE_REPOSITORY to the OWNER/NAME that holds triage.
name: Kernels on the newest Triton

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        kernel: [gemm, attention] # kernels/gemm.py and kernels/attention.py
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.TRIAGE_REPOSITORY }}
          path: .triage
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project, with its Triton and a torch (a CPU build is enough)
        run: pip install torch numpy .
      - uses: ./.triage
        with:
          args: >-
            bisect --kernel kernels/${{ matrix.kernel }}.py --good installed --target cuda:90
            --fail-on-findings
          artifact: triage-${{ matrix.kernel }}

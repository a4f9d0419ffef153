name: Triton triage
description: Run triage, put its report in the job summary, and keep its cache between runs.
branding:
  icon: search
  color: blue

inputs:
  args:
    description: >-
      What follows `triage`, such as `bisect --kernel kernels/gemm.py --good installed`. It is split into
      words as a shell would, but no shell runs it. The action adds `--out`.
    required: true
  python:
    description: The interpreter that probes run in, with torch and your project. Empty leaves it to triage.toml.
    default: python3
  working-directory:
    description: The folder to run in.
    default: .
  github-token:
    description: For cherry-pick-plan, to read labels and open pull requests. Probes and builds never get it.
    default: ""
  cache:
    description: Whether to keep downloaded releases and builds in the repository's Actions cache.
    default: "true"
  cache-name:
    description: Jobs that use different releases should have different names.
    default: default
  cache-cap:
    description: The cache is pruned to this size before it is saved.
    default: 6GB
  artifact:
    description: The name under which the report's folder is uploaded. Empty uploads nothing.
    default: ""

outputs:
  exit-status:
    description: 0 for an answer, 1 for none, 2 for bad input, and 3 for a finding under --fail-on-findings.
    value: ${{ steps.triage.outputs.exit-status }}
  report:
    description: The path of the Markdown report. Its plots lie beside it.
    value: ${{ steps.triage.outputs.report }}
  stdout:
    description: The path of a file with what triage printed, which with --json is the JSON object.
    value: ${{ steps.triage.outputs.stdout }}

runs:
  using: composite
  steps:
    - name: Install triage
      shell: bash
      run: |
        if [ ! -x "$RUNNER_TEMP/triage/venv/bin/triage" ]; then
          python3 "$GITHUB_ACTION_PATH/scripts/install_without_torch.py" "$RUNNER_TEMP/triage/venv" "$GITHUB_ACTION_PATH"
        fi

    - name: Restore the cache
      id: restore
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/triage/cache
        key: triage-${{ runner.os }}-${{ runner.arch }}-${{ inputs.cache-name }}--
        restore-keys: triage-${{ runner.os }}-${{ runner.arch }}-${{ inputs.cache-name }}--

    - name: Run triage
      id: triage
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ACTION_ARGS: ${{ inputs.args }}
        ACTION_PYTHON: ${{ inputs.python }}
        ACTION_CACHE: ${{ inputs.cache }}
        ACTION_CACHE_CAP: ${{ inputs.cache-cap }}
        TRIAGE_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$RUNNER_TEMP/triage/venv/bin/python" "$GITHUB_ACTION_PATH/scripts/action.py"

    # A saved cache cannot be changed, so it is saved under a new key, and only when it has gained something.
    - name: Save the cache
      if: >-
        !cancelled() && steps.triage.outputs.cache-content != '' &&
        !endsWith(steps.restore.outputs.cache-matched-key, steps.triage.outputs.cache-content)
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/triage/cache
        key: ${{ steps.restore.outputs.cache-primary-key }}${{ steps.triage.outputs.cache-content }}

    - name: Upload the report
      if: ${{ !cancelled() && inputs.artifact != '' && steps.triage.outputs.folder != '' }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.triage.outputs.folder }}

# Plans the cherry-picks for a release branch each day, from the pull requests that have a label.
# Run by hand, it can also open or update a draft pull request for each group.
# Set the repository variable TRIAGE_REPOSITORY to the OWNER/NAME that holds triage.
name: Cherry-pick plan

on:
  schedule:
    - cron: "43 6 * * *"
  workflow_dispatch:
    inputs:
      open-prs:
        description: Open or update the pull requests
        type: boolean
        default: false

env:
  BRANCH: release/3.9.x
  LABEL: cherry-pick-3.9

permissions:
  contents: write
  pull-requests: write

concurrency: cherry-pick-plan

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # a plan needs every branch and all of its history
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.TRIAGE_REPOSITORY }}
          path: .triage
          persist-credentials: false
      - name: Name the committer of the picks
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
      - uses: ./.triage
        with:
          args: cherry-pick-plan ${{ env.BRANCH }} --label ${{ env.LABEL }} ${{ inputs.open-prs && '--open-prs' || '' }}
          github-token: ${{ github.token }}
          cache: false
          artifact: cherry-pick-plan

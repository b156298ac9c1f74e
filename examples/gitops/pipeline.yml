# A GitHub Actions workflow for a repository that holds fabric.yaml. Save it as .github/workflows/fabric.yml.
#
# It needs a runner that reaches the controller and has ddcos installed, the variable DDCOS_URL, and two secrets:
#   DDCOS_READ_TOKEN    from 'ddcos token create ci-review --role reader'
#   DDCOS_APPLY_TOKEN   from 'ddcos token create ci-apply --role operator', in the environment "fabric" alone
# A change of system.users, radius or tacacs needs an admin's token instead; the review warns of that.
name: fabric
on:
  pull_request:
  push: {branches: [main]}
  schedule: [{cron: "17 * * * *"}]
permissions: {contents: read}
defaults:
  run: {shell: bash}  # with pipefail
env:
  DDCOS_URL: ${{ vars.DDCOS_URL }}

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: self-hosted
    env:
      DDCOS_TOKEN: ${{ secrets.DDCOS_READ_TOKEN }}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 2}
      - name: Can it be built?
        run: ddcos plan fabric.yaml
      - name: What does this request change?
        run: git show HEAD^:fabric.yaml | ddcos diff - fabric.yaml
      - name: Would the boxes take it, without --force?
        run: ddcos apply fabric.yaml --dry-run --json | jq -e '.objections, .objections == []'
      - name: What would it cost the jobs that are running?
        run: ddcos rehearse fabric.yaml --max-slowdown 1.05 --markdown | tee -a "$GITHUB_STEP_SUMMARY"

  apply:
    if: github.event_name == 'push'
    runs-on: self-hosted
    environment: fabric
    concurrency: fabric
    env:
      DDCOS_TOKEN: ${{ secrets.DDCOS_APPLY_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - name: Apply it, and keep it only if the fabric still checks out
        run: |
          state=$(ddcos apply fabric.yaml --confirm 600 --message "$(git log -1 --format='%h %s' | cut -c -200)" --json | jq -er .state)
          [ "$state" = pending ] || exit 0
          ddcos verify || { ddcos confirm --cancel; exit 1; }
          ddcos confirm

  drift:
    if: github.event_name == 'schedule'
    runs-on: self-hosted
    env:
      DDCOS_TOKEN: ${{ secrets.DDCOS_READ_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - name: Does the controller have the file?
        run: ddcos diff fabric.yaml --exit-code
      - name: Do the boxes have the intent?
        run: ddcos drift

# Copy to .github/workflows/chaoslab.yml, and then:
# 1. Set the repository variable CHAOSLAB_GIT_URL to a git URL of chaoslab, ending in @ and a commit.
# 2. Put your own commands in the step "Start your API". Remove it if the target file has `start`.
# 3. Set TARGET and HEALTH_URL. Give any ${...} of the target file a value under `env`.
name: chaoslab

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  TARGET: chaoslab/target.toml
  HEALTH_URL: http://127.0.0.1:3000/

jobs:
  chaoslab:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install chaoslab and Toxiproxy
        env:
          CHAOSLAB_GIT_URL: ${{ vars.CHAOSLAB_GIT_URL }}
        run: |
          pip install "git+${CHAOSLAB_GIT_URL:?Set the repository variable CHAOSLAB_GIT_URL}"
          chaoslab doctor --install

      - name: Start your API
        run: |
          npm ci
          npm start > "$RUNNER_TEMP/api.log" 2>&1 &
          curl --silent --output /dev/null --max-time 5 \
            --retry 60 --retry-delay 1 --retry-all-errors "$HEALTH_URL" \
            || { cat "$RUNNER_TEMP/api.log"; exit 1; }

      - name: Verify the API
        run: chaoslab verify "$TARGET" --out chaoslab-results

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('chaoslab-results/summary.md') != '' }}
        run: cat chaoslab-results/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep junit.xml, report.html and the histories
        if: ${{ !cancelled() && hashFiles('chaoslab-results/junit.xml') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: chaoslab-results
          path: chaoslab-results

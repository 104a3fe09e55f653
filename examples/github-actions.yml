# Copy to .github/workflows/chaoslab.yml, and then:
# 1. Set the repository variable CHAOSLAB_GIT_URL to a git URL of chaoslab, ending in @ and a commit.
# 2. Put your own commands in the step "Start your API".
# 3. Set TARGET, SCENARIOS and HEALTH_URL. Give any ${...} of the target file a value under `env`.
name: chaoslab

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch: # on main, accepts the present results as the new baseline

permissions:
  contents: read

env:
  TARGET: chaoslab/target.toml
  SCENARIOS: nat-drop app-suspend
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

      - name: Probe the API
        run: chaoslab check "$TARGET"

      # Only main saves under this prefix, so it finds main's latest passing results.
      - name: Fetch the baseline
        if: github.event_name != 'workflow_dispatch'
        uses: actions/cache/restore@v4
        with:
          path: chaoslab-results
          key: chaoslab-main-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: chaoslab-main-

      - name: Run the scenarios
        run: |
          read -ra arguments <<< "$SCENARIOS"
          if [ -d chaoslab-results ]; then
            mv chaoslab-results chaoslab-baseline
            arguments+=(--baseline chaoslab-baseline)
          else
            echo "::notice::No baseline from main, so only the expectations are checked."
          fi
          chaoslab run "${arguments[@]}" --target "$TARGET" --strategy default --devices 20 \
            --out chaoslab-results

      - name: Keep these results as the baseline
        if: github.ref == 'refs/heads/main'
        uses: actions/cache/save@v4
        with:
          path: chaoslab-results
          key: chaoslab-main-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('chaoslab-results/summary.md') != '' }}
        run: cat chaoslab-results/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep junit.xml, report.html and the histories
        if: ${{ !cancelled() && hashFiles('chaoslab-results/junit.xml') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: chaoslab-results
          path: chaoslab-results

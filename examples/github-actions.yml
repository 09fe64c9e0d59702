# Audits a candidate on each pull request, and promotes it on main. Copy to .github/workflows/.
name: Model gate
on:
  pull_request:
  push:
    branches: [main]
# A run that waits is cancelled by the next in its group, so each pull request has its own.
concurrency:
  group: model-gate-${{ github.ref }}
  cancel-in-progress: false
jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
      MLFLOW_EXPERIMENT_NAME: model-gate
      DRY_RUN: ${{ github.event_name == 'pull_request' && '--dry-run' || '' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # requirements.txt holds the model's libraries and this project's git URL.
      - run: pip install -r requirements.txt
      - name: Audit, and move the alias on a pass
        run: |
          mlflow-audit promote models:/tickets@challenger --alias champion \
            --data data/holdout.csv --text text --label label --date date \
            --no-examples --markdown "$RUNNER_TEMP/audit.md" ${DRY_RUN:+"$DRY_RUN"}
      - name: Show the summary
        if: always()
        run: cat "$RUNNER_TEMP/audit.md" >> "$GITHUB_STEP_SUMMARY"

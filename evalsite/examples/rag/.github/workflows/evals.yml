name: Evals
on: pull_request

permissions:
  contents: read

jobs:
  rag:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install evalsite
        env:
          PACKAGE: ${{ vars.EVALS_PACKAGE }} # the address of its wheel, or git+https://…
        run: pip install "$PACKAGE"
      - name: Start the service
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          python app.py &
          curl --silent --retry 10 --retry-connrefused http://127.0.0.1:8000
      - name: Compare with the pinned baseline
        env:
          SERVER: ${{ vars.EVALS_SERVER }}
          EVALSITE_API_KEY: ${{ secrets.EVALSITE_API_KEY }}
        run: |
          evalsite run suite.yaml --server "$SERVER" --name "$GITHUB_HEAD_REF" \
            --baseline pinned --junit junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: junit.xml

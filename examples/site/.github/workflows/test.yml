name: Test the profiles
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Set this repository variable to the hpcgen that your clusters have, as a URL that pip takes.
      - run: pip install "${HPCGEN_SOURCE:?}"
        env:
          HPCGEN_SOURCE: ${{ vars.HPCGEN_SOURCE }}
      - run: hpcgen check profiles/*.yaml
      - run: hpcgen profile test

name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Check that the tag is the version
        run: grep -F "ROIKIT_VERSION \"${GITHUB_REF_NAME#v}\"" include/roikit.h
      - name: Build the packages, and install and run each
        run: make test test-install
      - name: Attach them to a draft release
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}

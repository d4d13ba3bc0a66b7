name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Check that the krew manifest names this repository
        run: |
          grep -qxF "  homepage: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY" plugin.yaml ||
            { echo "Set 'repository' in hack/release/krew.go and run 'make generate'." >&2; exit 1; }
      - run: make dist
      - name: Publish the archives
        run: gh release create "$VERSION" dist/* --verify-tag --generate-notes --prerelease="$PRERELEASE"
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
      # The first version goes to krew-index by hand. After that, set the repository variable KREW_INDEX to true.
      - name: Update krew-index
        if: vars.KREW_INDEX == 'true' && !contains(github.ref_name, '-')
        uses: rajatjindal/krew-release-bot@v0.0.50

name: Publish

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write # JSR trusts this run's identity, so there is no token to keep.
    steps:
      - uses: actions/checkout@v4
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - name: Check that the tag is the package's version
        run: |
          expected="v$(jq -r .version deno.json)"
          if [[ "$GITHUB_REF_NAME" != "$expected" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, and deno.json asks for $expected"
            exit 1
          fi
      - run: deno publish

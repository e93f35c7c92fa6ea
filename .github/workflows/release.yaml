name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/ci.yaml
  binary:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: hack/release dist binary
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.runner }}
          path: dist/capi-pacer-*
  publish:
    needs: [test, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      # A repository variable: the image's name, with no tag.
      CAPI_PACER_IMAGE: ${{ vars.IMAGE }}
      CAPI_PACER_HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}
      CAPI_PACER_DOWNLOADS: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Assemble the release
        run: |
          : "${CAPI_PACER_IMAGE:?set the repository variable IMAGE}"
          hack/release dist provider image plugin
          # This fails unless the tag is the version in Cargo.toml. A release's files have no folders.
          mv "dist/addon-pacer/$GITHUB_REF_NAME"/* dist
          rm -r dist/addon-pacer
          hack/release dist checksums
      - name: Push the image
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          skopeo login --username "$USERNAME" --password-stdin "${CAPI_PACER_IMAGE%%/*}" <<<"$PASSWORD"
          skopeo copy --all oci-archive:dist/capi-pacer-image.tar "docker://$CAPI_PACER_IMAGE:$GITHUB_REF_NAME"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*

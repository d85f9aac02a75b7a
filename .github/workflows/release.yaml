# One tag, vVERSION, publishes the image, the chart, the npm package and the Helm plugin. Where they go is the owner's choice:
#   variable REGISTRY      where the image and the chart go, such as registry.example.com/team. The default is the
#                          repository's own packages. Any other needs the variable REGISTRY_USERNAME and the secret REGISTRY_PASSWORD.
#   variable NPM_REGISTRY  an npm registry's URL, with the secret NPM_TOKEN. Without it, the package is only a file of the release.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write # for the release and its files
      packages: write
      id-token: write # cosign signs with the workflow's identity
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - name: Name the release
        run: |
          version=$(jq -r .version package.json)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json has version $version."
            exit 1
          fi
          # Image names must be lower case; owners need not be.
          registry=${REGISTRY:-ghcr.io/${GITHUB_REPOSITORY_OWNER,,}}
          prerelease=false
          if [[ $version == *-* ]]; then prerelease=true; fi
          {
            echo "REGISTRY_HOST=${registry%%/*}"
            echo "PRERELEASE=$prerelease"
            echo "VERSION=$version"
            echo "IMAGE=$registry/chartsweep"
            echo "CHARTS=$registry/charts"
          } >>"$GITHUB_ENV"
        env:
          REGISTRY: ${{ vars.REGISTRY }}

      - name: Pin the base image, and check its Node
        run: |
          base=$(sed -n 's/^ARG RUNTIME_IMAGE=//p' Dockerfile)
          docker pull "$base"
          base=$(docker inspect --format '{{index .RepoDigests 0}}' "$base")
          node=$(docker run --rm "$base" --version)
          case $node in
            v24.17.* | v24.18.*)
              echo "::error::Node $node rejects valid certificates for IPv6 addresses (nodejs/node#64144)."
              exit 1
              ;;
          esac
          echo "RUNTIME_IMAGE=$base" >>"$GITHUB_ENV"

      - uses: docker/setup-buildx-action@v4
      - uses: sigstore/cosign-installer@v4.1.2
      - uses: azure/setup-helm@v5
        with:
          version: v3.19.0
      - uses: docker/login-action@v4
        with:
          registry: ${{ env.REGISTRY_HOST }}
          username: ${{ vars.REGISTRY_USERNAME || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || (env.REGISTRY_HOST == 'ghcr.io' && github.token) || '' }}
      - uses: actions/setup-node@v7
        with:
          node-version: 24
          registry-url: ${{ vars.NPM_REGISTRY }}

      # Everything is packed first, so that a mistake here publishes nothing.
      - name: Pack the npm package and the Helm plugin
        run: |
          npm ci --include=dev --ignore-scripts
          npm pkg set "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          mkdir release
          npm pack --pack-destination release
          npm run pack:plugin
          mv "helm-chartsweep-$VERSION.tgz" release

      - name: Pack the chart
        run: |
          export HOME_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          export IMAGES="[{name: chartsweep, image: '$IMAGE:$VERSION'}]"
          export LINKS="[{name: Manual, url: '$HOME_URL/tree/$GITHUB_REF_NAME/docs'}, {name: support, url: '$HOME_URL/issues'}]"
          yq --inplace '.image.repository = strenv(IMAGE)' chart/values.yaml
          yq --inplace '.home = strenv(HOME_URL)
            | .sources = [strenv(HOME_URL)]
            | .annotations["artifacthub.io/images"] = strenv(IMAGES)
            | .annotations["artifacthub.io/links"] = strenv(LINKS)
            | .annotations["artifacthub.io/prerelease"] = strenv(PRERELEASE)' chart/Chart.yaml
          helm package chart --version "$VERSION" --app-version "$VERSION"

      - name: Publish the image
        id: image
        uses: docker/build-push-action@v7
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: RUNTIME_IMAGE=${{ env.RUNTIME_IMAGE }}
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.version=${{ env.VERSION }}
            org.opencontainers.image.revision=${{ github.sha }}
          sbom: true
          provenance: mode=max
          push: true

      - name: Sign the image
        run: cosign sign --yes --recursive "$IMAGE@$DIGEST"
        env:
          DIGEST: ${{ steps.image.outputs.digest }}

      - name: Publish the chart
        run: helm push "chartsweep-$VERSION.tgz" "oci://$CHARTS"

      - name: Publish the npm package
        if: vars.NPM_REGISTRY != ''
        run: |
          tag=latest
          if [ "$PRERELEASE" = true ]; then tag=next; fi
          npm publish "./release/chartsweep-$VERSION.tgz" --tag "$tag"
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}

      - name: Make the release, with the npm package and the Helm plugin
        run: |
          (cd release && sha256sum -- *.tgz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" release/* --verify-tag --generate-notes --prerelease="$PRERELEASE"
        env:
          GH_TOKEN: ${{ github.token }}

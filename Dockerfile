ARG BUILD_IMAGE=docker.io/library/node:24-slim
ARG RUNTIME_IMAGE=gcr.io/distroless/nodejs24-debian13:nonroot

# The bundle is plain JavaScript, so one native build serves every target platform.
FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS build
# The bundle hides its libraries from an SBOM scanner, so BuildKit scans this stage too.
ARG BUILDKIT_SBOM_SCAN_STAGE=true
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
# The runtime has no /usr/bin/env, so the first line names Node by its path.
RUN node scripts/build.mjs \
  && sed '1s|.*|#!/nodejs/bin/node|' dist/chartsweep.cjs >chartsweep \
  && chmod 755 chartsweep

FROM ${RUNTIME_IMAGE}
# On PATH, because `kubectl create job --image IMAGE -- chartsweep run` replaces the entrypoint.
COPY --from=build /build/chartsweep /usr/local/bin/chartsweep
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/nodejs/bin/node", "/usr/local/bin/chartsweep"]

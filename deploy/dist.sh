#!/usr/bin/env bash
# Makes a release's files in target/dist. See "Releasing" in docs/testing.md.
# Usage: dist.sh binary|chart|index|image. REPOSITORY is the project's OWNER/NAME on GitHub.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
repository=${REPOSITORY:-${GITHUB_REPOSITORY:-}}
image=ghcr.io/$(tr '[:upper:]' '[:lower:]' <<<"$repository")
dist=target/dist

fail() {
  echo "$1" >&2
  exit 1
}

# For this machine. On Linux it is static, so that it needs no C library in the image or on the host.
binary() {
  local host os arch
  host=$(rustc -vV | sed -n 's/^host: //p')
  os=$(uname -s | tr '[:upper:]' '[:lower:]')
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  if [ "$os" = linux ]; then export RUSTFLAGS="-C target-feature=+crt-static"; fi
  cargo build --locked --release --target "$host" --target-dir target
  [ "$("target/$host/release/shardspread" --version)" = "shardspread $version" ] || fail "the binary does not run"
  tar -czf "$dist/shardspread-$version-$os-$arch.tar.gz" README.md -C "target/$host/release" shardspread
}

# The chart and the manifest, both with the repository's image.
chart() {
  local helm copy=target/chart
  helm=$(tests/support/tool.sh helm)
  rm -rf "$copy"
  cp -R deploy/chart "$copy"
  sed "s|^  repository: shardspread$|  repository: $image|" deploy/chart/values.yaml >"$copy/values.yaml"
  "$helm" package "$copy" --destination "$dist"
  "$helm" template shardspread "$dist/shardspread-$version.tgz" -n shardspread \
    --set createNamespace=true,admissionPolicy=true >"$dist/shardspread.yaml"
  grep -qF "\"$image:$version\"" "$dist/shardspread.yaml" || fail "the chart does not name $image:$version"
}

# The krew manifest for every binary in target/dist, and the checksums.
index() {
  local archive platform
  cd "$dist"
  {
    cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: shardspread
spec:
  version: v$version
  homepage: https://github.com/$repository
  shortDescription: Show what one failure would cost each database
  description: Audits where each database shard runs, checks manifests, and plans drains.
  platforms:
END
    for archive in "shardspread-$version"-*.tar.gz; do
      platform=${archive#"shardspread-$version-"}
      platform=${platform%.tar.gz}
      cat <<END
    - selector:
        matchLabels: {os: ${platform%-*}, arch: ${platform#*-}}
      uri: https://github.com/$repository/releases/download/v$version/$archive
      sha256: "$(shasum -a 256 "$archive" | cut -d' ' -f1)"
      bin: shardspread
END
    done
  } >krew.yaml
  shasum -a 256 "shardspread-$version"* shardspread.yaml krew.yaml >SHA256SUMS
}

# Pushes one image for both architectures, from their binaries, and the chart beside it.
image() {
  local arch
  for arch in amd64 arm64; do
    mkdir -p "target/image/$arch"
    tar -xzf "$dist/shardspread-$version-linux-$arch.tar.gz" -C "target/image/$arch" shardspread
  done
  docker buildx build --platform linux/amd64,linux/arm64 --push -f deploy/Containerfile -t "$image:$version" \
    --label "org.opencontainers.image.source=https://github.com/$repository" target/image
  "$(tests/support/tool.sh helm)" push "$dist/shardspread-$version.tgz" "oci://$image/charts"
}

[ "${GITHUB_REF_TYPE:-}" != tag ] || [ "$GITHUB_REF_NAME" = "v$version" ] || fail "the tag is not v$version"
mkdir -p "$dist"
case ${1:-} in
  binary) binary ;;
  chart | index | image)
    [[ $repository =~ ^[A-Za-z0-9._-]+/[A-Za-z0-9._-]+$ ]] || fail "set REPOSITORY to the project's OWNER/NAME on GitHub"
    "$1" ;;
  *) fail "usage: dist.sh binary|chart|index|image" ;;
esac

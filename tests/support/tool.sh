#!/usr/bin/env bash
# Prints the path of a program that the tests need, fetching it into a cache the first time.
# Usage: tool.sh NAME. K8S_VERSION chooses the Kubernetes release.
set -euo pipefail
name=$1
kubernetes=${K8S_VERSION:-1.34.3}
etcd=3.4.16 helm=4.2.0 prometheus=2.42.0 redis=8.8.0 valkey=9.1.0 postgres=16 patroni3=3.0.2 patroni4=4.1.5 java=17 jq=1.7.1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/shardspread
os=$(uname -s | tr '[:upper:]' '[:lower:]')
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

case $name in
  kube-apiserver | kube-scheduler | kube-controller-manager) package=kubernetes-server=$kubernetes ;;
  kubectl) package=kubernetes-client=$kubernetes ;;
  etcd) package=etcd=$etcd ;;
  helm) package=kubernetes-helm=$helm ;;
  redis-server | redis-cli) package=redis-server=$redis ;;
  valkey-server) package=valkey-server=$valkey ;;
  promtool) package=prometheus=$prometheus ;;
  jq) package=jq=$jq ;;
  java) package=openjdk=$java ;;
  zookeeper) package=zookeeper=debian ;;
  clickhouse-server) package=clickhouse=debian ;;
  patroni3 | patroni4 | psql)
    package=postgresql=$postgres
    # Postgres refuses to run as root, and no other user can read root's home.
    [ "$(id -u)" != 0 ] || cache=/var/cache/shardspread ;;
  *) echo "tool.sh does not know $name" >&2; exit 1 ;;
esac
home=$cache/${package/=/-}

# download URL CHECKSUMS_URL: the checksum file holds either one bare sum or a line for each file.
download() {
  local file=${1##*/} sums actual
  curl -fsSL --retry 3 -o "$file" "$1"
  sums=$(curl -fsSL --retry 3 "$2")
  actual=$(sha256sum "$file" | cut -d' ' -f1)
  [ "$sums" = "$actual" ] || grep -F "$file" <<<"$sums" | grep -qF "$actual" || { echo "$file fails its checksum" >&2; exit 1; }
  case $file in *.tar.gz) tar -xzf "$file" --strip-components=1 ;; esac
}

from_upstream() {
  local url
  case $name in
    kube*)
      url=https://dl.k8s.io/release/v$kubernetes/bin/$os/$arch/$name
      download "$url" "$url.sha256" ;;
    etcd)
      url=https://github.com/etcd-io/etcd/releases/download/v$etcd
      download "$url/etcd-v$etcd-$os-$arch.tar.gz" "$url/SHA256SUMS" ;;
    helm)
      url=https://get.helm.sh/helm-v$helm-$os-$arch.tar.gz
      download "$url" "$url.sha256sum" ;;
    promtool)
      url=https://github.com/prometheus/prometheus/releases/download/v$prometheus
      download "$url/prometheus-$prometheus.$os-$arch.tar.gz" "$url/sha256sums.txt" ;;
    redis-*)
      download "https://download.redis.io/releases/redis-$redis.tar.gz" https://raw.githubusercontent.com/redis/redis-hashes/master/README
      make -C src MALLOC=libc BUILD_TLS=yes "$name"
      mv "src/$name" . ;;
    valkey-server)
      download "https://github.com/valkey-io/valkey/archive/refs/tags/$valkey.tar.gz" https://raw.githubusercontent.com/valkey-io/valkey-hashes/main/README
      make -C src MALLOC=libc "$name"
      mv "src/$name" . ;;
    java | jq) echo "$name is needed: install it, or micromamba" >&2; exit 1 ;;
  esac
}

# conda-forge's Prometheus has no promtool, and Debian's does. The package is unpacked, not installed.
from_debian() {
  command -v apt-get >/dev/null && apt-get download prometheus && dpkg-deb -x prometheus_*.deb . && mv usr/bin/promtool .
}

# Unpacks a Debian package into $home, with those of its dependencies that are not installed. That needs no root.
unpack() {
  command -v apt-get >/dev/null || { echo "$name comes from Debian's package $1, and there is no apt-get" >&2; exit 1; }
  rm -rf "$home"
  mkdir -p "$home/bin"
  cd "$home"
  apt-get install --simulate --no-install-recommends "$1" | awk -v wanted="$1" '/^Inst / { print $2 } END { print wanted }' |
    sort -u | xargs apt-get download -qq -o APT::Sandbox::User="$(id -un)"
  for archive in *.deb; do dpkg-deb -x "$archive" . && rm "$archive"; done
}

# write_launcher NAME COMMAND: a program that runs the command with its own arguments.
write_launcher() {
  printf '#!/bin/sh\n%s "$@"\n' "$2" >"$home/bin/$1"
  chmod +x "$home/bin/$1"
}

fetch_zookeeper() {
  unpack libzookeeper-java
  local jars
  # A dependency that is installed was not unpacked. Where none is, the system has no such folder.
  jars=$(find "$home/usr/share/java" /usr/share -maxdepth 2 -path '*/share/java/*' -regextype egrep \
    -regex '.*/(zookeeper(-jute)?|slf4j-api|metrics-core|snappy-java|commons-io|netty-[a-z-]*)\.jar' -printf '%p:')
  write_launcher zookeeper "exec \"\$JAVA\" -cp '$jars'"
}

fetch_clickhouse() {
  unpack clickhouse-server
  local platform
  platform=$(uname -m)-linux-gnu
  local libraries=$home/lib/$platform:$home/usr/lib:$home/usr/lib/$platform
  local program=$home/usr/sbin/clickhouse-server
  write_launcher clickhouse-server "LD_LIBRARY_PATH='$libraries:${libraries##*:}/clickhouse' exec '$program'"
}

# Both versions of Patroni share one Postgres and one Python.
fetch_patroni() {
  [ -n "$conda" ] || { echo "$name needs micromamba, mamba or conda, to fetch Postgres" >&2; exit 1; }
  rm -rf "$home"
  "$conda" create -y -q -p "$home" --override-channels -c conda-forge "$package" python=3.11 psycopg2 pip
  for version in "$patroni3" "$patroni4"; do
    "$home/bin/python" -m pip install -q --root-user-action=ignore --target "$home/patroni-$version" "patroni==$version"
    write_launcher "patroni${version%%.*}" "PATH='$home/bin' PYTHONPATH='$home/patroni-$version' exec python -m patroni"
  done
}

fetch() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda || true)
  case $name in
    zookeeper) fetch_zookeeper; return ;;
    clickhouse-server) fetch_clickhouse; return ;;
    patroni? | psql) fetch_patroni; return ;;
  esac
  if [ -n "$conda" ] && [ "$name" != promtool ]; then
    rm -rf "$home"
    "$conda" create -y -q -p "$home" --override-channels -c conda-forge "$package"
    return
  fi
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  { [ "$name" = promtool ] && from_debian; } || from_upstream
  mkdir -p "$home/bin"
  install "$name" "$home/bin/$name"
}

if [ -n "${KUBEBUILDER_ASSETS:-}" ] && [ -x "$KUBEBUILDER_ASSETS/$name" ]; then
  echo "$KUBEBUILDER_ASSETS/$name"
elif [[ $name = promtool || $name = java || $name = jq ]] && command -v "$name"; then
  :
else
  mkdir -p "$cache"
  exec 9>"$cache/lock"
  flock 9
  [ -x "$home/bin/$name" ] || fetch >&2
  echo "$home/bin/$name"
fi

#!/usr/bin/env bash
# Makes a development CA and a certificate for `serve --tls-cert --tls-key --tls-ca`. Needs openssl.
# Usage: certs/generate.sh [FOLDER [NAMESPACE]]
set -euo pipefail
folder=${1:-$(dirname "$0")}
namespace=${2:-shardspread}
mkdir -p "$folder"
cd "$folder"
umask 077

new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:named_curve -nodes)
# The CA is kept, so that a new certificate is trusted wherever the last one was.
[ -f ca.key ] || openssl req -x509 "${new_key[@]}" -days 3650 -subj "/CN=shardspread development CA" -keyout ca.key -out ca.crt
openssl req "${new_key[@]}" -subj /CN=shardspread -keyout tls.key |
  openssl x509 -req -CA ca.crt -CAkey ca.key -set_serial "0x$(openssl rand -hex 16)" -days 365 -out tls.crt -extfile <(
    echo "subjectAltName = DNS:shardspread.$namespace.svc, DNS:localhost, IP:127.0.0.1"
    echo "extendedKeyUsage = serverAuth"
  )
echo "Wrote ca.crt, ca.key, tls.crt and tls.key in $PWD"

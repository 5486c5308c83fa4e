#!/usr/bin/env bash
# Runs a whole cluster on loopback, for trying it out. Every user of this machine can reach it.
set -euo pipefail

usage() {
  cat >&2 <<END
usage: $0 start DIR [--trino]   PostgreSQL, SeaweedFS, two servers and two workers, with their data in DIR
       $0 stop DIR              the data stays, for the next start

It needs hitherto, weed, curl and PostgreSQL's server, and for --trino also trino-server, on the PATH.
It takes the eleven ports from \$PORT (7440), and SeaweedFS four more that are 10000 higher.
END
  exit 2
}

fail() {
  echo "$0: $*" >&2
  exit 1
}

need() { command -v "$1" >/dev/null || fail "$1 is not on the PATH; $2"; }

# running NAME also looks at the arguments, since a process id may have gone to another program.
running() {
  [ -f "$dir/$1.pid" ] && [[ $(ps -ww -o args= -p "$(<"$dir/$1.pid")") == *"$dir"* ]]
}

# launch NAME COMMAND...
launch() {
  local name=$1
  shift
  nohup "$@" </dev/null >"$dir/$name.log" 2>&1 &
  echo $! >"$dir/$name.pid"
}

# await NAME COMMAND... repeats the command until it succeeds.
await() {
  local name=$1 deadline=$((SECONDS + 240))
  shift
  until "$@" >/dev/null 2>&1; do
    sleep 0.2
    if ! running "$name" || ((SECONDS > deadline)); then
      tail -n 20 "$dir/$name.log" >&2
      fail "$name did not start; $dir/$name.log has the rest"
    fi
  done
}

# end SIGNAL NAME...
end() {
  local signal=$1 name deadline=$((SECONDS + 30))
  shift
  for name; do
    if running "$name"; then kill "-$signal" "$(<"$dir/$name.pid")"; fi
  done
  for name; do
    while running "$name"; do
      if ((SECONDS > deadline)); then kill -KILL "$(<"$dir/$name.pid")" || true; fi
      sleep 0.1
    done
    rm -f "$dir/$name.pid"
  done
}

stop() {
  end TERM server-1 server-2 worker-1 worker-2 trino-coordinator trino-worker
  end INT postgres
  end KILL seaweed # it has written all that it acknowledged, and would take 20 seconds to leave
}

get() { curl --noproxy '*' --fail --silent --max-time 5 "$@"; }

start_postgres() {
  local as=(env)
  mkdir -p "$dir/postgres"
  if [ "$(id -u)" = 0 ]; then # which PostgreSQL refuses
    chown 65534:65534 "$dir/postgres"
    as=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    "${as[@]}" test -w "$dir/postgres" || fail "PostgreSQL runs as nobody, who cannot reach $dir; choose a directory such as /tmp/cluster"
  fi
  [ -f "$dir/postgres/PG_VERSION" ] || "${as[@]}" initdb -D "$dir/postgres" --username hitherto --auth trust --locale C --encoding UTF8 >/dev/null
  launch postgres "${as[@]}" postgres -D "$dir/postgres" -p "$postgres" -c listen_addresses=127.0.0.1 -c unix_socket_directories=
  await postgres pg_isready -h 127.0.0.1 -p "$postgres" -U hitherto -d postgres
}

start_seaweed() {
  mkdir -p "$dir/seaweed"
  cat >"$dir/seaweed/s3.json" <<END
{"identities": [{"name": "hitherto", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
END
  launch seaweed env -i -C "$dir/seaweed" HOME="$dir/seaweed" "$(command -v weed)" server -dir="$dir/seaweed" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=200 -volume.minFreeSpace=100MiB \
    -master.port=$((port + 4)) -volume.port=$((port + 5)) -filer.port=$((port + 6)) -filer.localSocket=filer.sock \
    -s3 -s3.port="$s3" -s3.port.iceberg=0 -s3.config=s3.json -s3.localSocket=s3.sock
}

# It may take a first write, and then no other for some seconds.
s3_takes_writes() {
  local signed=(--aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -X PUT)
  get "${signed[@]}" "$AWS_ENDPOINT_URL/hitherto" || true # it is there after the first start
  get "${signed[@]}" -d ready "$AWS_ENDPOINT_URL/hitherto/probe" && get "${signed[@]}" -d ready "$AWS_ENDPOINT_URL/hitherto/probe"
}

# start_trino ROLE PORT
start_trino() {
  local home=$dir/trino-$1 installed
  installed=$(dirname "$(command -v trino-server)")
  mkdir -p "$home/etc/catalog" "$home/plugins"
  ln -sfn "$installed/../opt/trino-server/plugin/iceberg" "$home/plugins/iceberg" # the others would take minutes to load
  printf '%s\n' -Xmx2G -XX:TieredStopAtLevel=1 -Djdk.attach.allowAttachSelf=true -Dcom.sun.management.jmxremote.host=127.0.0.1 >"$home/etc/jvm.config"
  printf '%s\n' node.environment=hitherto "node.id=$1" "node.data-dir=$home/data" node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1 >"$home/etc/node.properties"
  cat >"$home/etc/config.properties" <<END
http-server.http.port=$2
discovery.uri=http://127.0.0.1:$trino
plugin.dir=$home/plugins
END
  if [ "$1" = coordinator ]; then
    printf '%s\n' coordinator=true node-scheduler.include-coordinator=false
  else
    echo coordinator=false
  fi >>"$home/etc/config.properties"
  cat >"$home/etc/catalog/hitherto.properties" <<END
connector.name=iceberg
iceberg.security=read_only
iceberg.catalog.type=jdbc
iceberg.jdbc-catalog.catalog-name=hitherto
iceberg.jdbc-catalog.driver-class=org.postgresql.Driver
iceberg.jdbc-catalog.connection-url=jdbc:postgresql://127.0.0.1:$postgres/postgres
iceberg.jdbc-catalog.connection-user=hitherto
iceberg.jdbc-catalog.default-warehouse-dir=$store
fs.native-s3.enabled=true
s3.endpoint=$AWS_ENDPOINT_URL
s3.region=$AWS_REGION
s3.path-style-access=true
s3.aws-access-key=$AWS_ACCESS_KEY_ID
s3.aws-secret-key=$AWS_SECRET_ACCESS_KEY
END
  launch "trino-$1" env PATH="$installed:$PATH" trino-server run --etc-dir "$home/etc"
}

trino_has_its_worker() {
  get "http://127.0.0.1:$trino/v1/info" | grep '"starting":false' &&
    get "http://127.0.0.1:$((trino + 1))/v1/info" | grep '"starting":false' &&
    get -H 'X-Trino-User: hitherto' "http://127.0.0.1:$trino/v1/node" | grep ":$((trino + 1))"
}

start() {
  local port=${PORT:-7440} n name debian with=()
  local postgres=$((port + 2)) s3=$((port + 3)) trino=$((port + 7))
  local catalog="postgres://hitherto@127.0.0.1:$postgres/postgres?sslmode=disable" store=s3://hitherto/cluster
  for debian in /usr/lib/postgresql/*/bin; do PATH=$PATH:$debian; done
  need hitherto "build it with: go install ./cmd/hitherto"
  need initdb "install PostgreSQL's server"
  need weed "install SeaweedFS, such as conda-forge's seaweedfs"
  need curl "install it"
  if [ "$1" = --trino ]; then
    need trino-server "install conda-forge's trino-server"
    need python "Trino's launcher is written in it"
    with=(--trino "http://127.0.0.1:$trino" --publish "${PUBLISH:-5m}")
  fi
  for name in postgres seaweed server-1 server-2 worker-1 worker-2; do
    if running "$name"; then fail "$name is running already; stop the cluster first"; fi
  done
  for ((n = port; n < port + 11; n++)); do
    if (: <"/dev/tcp/127.0.0.1/$n") 2>/dev/null; then fail "port $n is in use; set PORT to the first of eleven free ones"; fi
  done
  cat >"$dir/env" <<END
export HITHERTO_SERVER=127.0.0.1:$port,127.0.0.1:$((port + 1))
export CATALOG='$catalog' STORE=$store
export AWS_ENDPOINT_URL=http://127.0.0.1:$s3 AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=hitherto AWS_SECRET_ACCESS_KEY=only-for-trying-it
unset AWS_ENDPOINT_URL_S3 AWS_SESSION_TOKEN
END
  # shellcheck source=/dev/null
  . "$dir/env"

  trap stop EXIT
  start_seaweed
  start_postgres
  await seaweed s3_takes_writes
  for n in 1 2; do
    launch "server-$n" hitherto serve --catalog "$catalog" --store "$store" --data "$dir/server-$n" --http "127.0.0.1:$((port + n - 1))" --workers 0 \
      --pg "127.0.0.1:$((port + 8 + n))" "${with[@]}"
    launch "worker-$n" hitherto worker --catalog "$catalog" --store "$store" --data "$dir/worker-$n" --workers 1
  done
  for n in 1 2; do
    await "server-$n" get "http://127.0.0.1:$((port + n - 1))/v1/status"
    await "worker-$n" grep working "$dir/worker-$n.log"
  done
  if [ "$1" = --trino ]; then
    start_trino coordinator "$trino"
    start_trino worker $((trino + 1))
    await trino-coordinator trino_has_its_worker
  fi
  trap - EXIT
  printf 'The servers are at %s, and for psql at ports %d and %d. To use them from this shell:\n  . %q\n' "$HITHERTO_SERVER" $((port + 9)) $((port + 10)) "$dir/env"
}

case "$#:${1-}:${3-}" in
2:start: | 3:start:--trino) mkdir -p -- "$2" ;;
2:stop:) [ -f "$2/env" ] || fail "no cluster was started in $2" ;;
*) usage ;;
esac
dir=$(cd -- "$2" && pwd -P)
cd "$dir"
"$1" "${3-}"

#!/usr/bin/env bash
# Builds a release into a directory, by default dist: archives, Debian packages and their checksums.
# The server is for this machine's system, since it needs a C compiler. The agent is for each of $AGENTS.
set -euo pipefail
umask 022
mkdir -p -- "${1:-dist}"
out=$(cd -- "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

system=$(go env GOOS)/$(go env GOARCH)
agents=${AGENTS-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
# A commit with no tag gets a version that sorts before all that have one, and after those of earlier commits.
version=$(git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0~%cd.%h)
version=${version#v}
export GOFLAGS=${GOFLAGS--trimpath} SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}

# build COMMAND DIRECTORY
build() { go build -ldflags "-s -w -X github.com/hitherto-db/hitherto/internal/base/version.release=$version" -o "$2/" "./cmd/$1"; }

# notices COMMAND... prints the licences of all that is linked into them.
notices() {
  local module dir file
  cat LICENSE
  { go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "${@/#/./cmd/}" && echo "Go $(go env GOROOT)"; } | sort -u |
    while read -r module dir; do
      for file in "$dir"/{LICEN[CS]E,COPYING,NOTICE}*; do
        if [ -f "$file" ]; then printf '\n==== %s: %s\n\n%s\n' "$module" "${file##*/}" "$(<"$file")"; fi
      done
    done
}

archive() { tar -C "$work" -czf "$out/$1.tar.gz" --owner=0 --group=0 --numeric-owner "$1"; }

# deb NAME ARCHITECTURE DIRECTORY makes a package of what an archive has. Its other fields come from standard input.
deb() {
  local root=$work/deb-$1-$2 from=$3 doc script
  doc=$root/usr/share/doc/$1
  install -D -m 755 -t "$root/usr/bin" "$from"/bin/*
  install -D -m 644 -t "$root/usr/lib/systemd/system" "$from"/packaging/*.service
  install -D -m 644 "$from/LICENSES" "$doc/copyright"
  # It may come to hold a token.
  install -D -m 600 -t "$root/etc/hitherto" packaging/agent.env
  install -m 644 -t "$root/etc/hitherto" packaging/agent.yaml
  if [ "$1" = hitherto ]; then
    install -m 600 -t "$root/etc/hitherto" packaging/server.env
    cp -R "$from"/{README.md,CHANGELOG.md,CONTRIBUTING.md,docs,examples} "$doc"
    install -D -m 644 -t "$doc/packaging" packaging/alerts.yaml
    install -m 755 -t "$doc/packaging" packaging/cluster.sh
    install -D -m 644 "$from/completion/bash" "$root/usr/share/bash-completion/completions/hitherto"
    install -D -m 644 "$from/completion/zsh" "$root/usr/share/zsh/vendor-completions/_hitherto"
    install -D -m 644 "$from/completion/fish" "$root/usr/share/fish/vendor_completions.d/hitherto.fish"
  fi
  mkdir "$root/DEBIAN"
  for script in postinst prerm; do install -m 755 "packaging/debian/$script" "$root/DEBIAN"; done
  (cd "$root" && find etc -type f | sort | sed 's,^,/,' >DEBIAN/conffiles)
  {
    printf 'Package: %s\nVersion: %s\nArchitecture: %s\nInstalled-Size: %s\n' "$1" "$version" "$2" "$(du -sk "$root" | cut -f1)"
    printf 'Maintainer: %s\nSection: database\nPriority: optional\n' "${MAINTAINER:-Hitherto}"
    cat
  } >"$root/DEBIAN/control"
  dpkg-deb --build --root-owner-group -Zgzip "$root" "$out/$1_${version}_$2.deb" >/dev/null
}

debian() { [[ $1 == linux/* ]] && command -v dpkg-deb >/dev/null; }

for target in $agents; do
  name=hitherto-agent_${version}_${target/\//_}
  (
    export CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/}
    build hitherto-agent "$work/$name/bin"
    notices hitherto-agent >"$work/$name/LICENSES"
  )
  mkdir "$work/$name/packaging"
  cp packaging/{agent.yaml,agent.env,hitherto-agent.service} "$work/$name/packaging"
  archive "$name"
  if debian "$target"; then
    deb hitherto-agent "${target#*/}" "$work/$name" <<END
Description: sends a machine's logs, files and readings to Hitherto
 Each record arrives exactly once, through rotations and crashes.
END
  fi
done

name=hitherto_${version}_${system/\//_}
build hitherto "$work/$name/bin"
CGO_ENABLED=0 build hitherto-agent "$work/$name/bin"
notices hitherto hitherto-agent >"$work/$name/LICENSES"
git ls-files -z README.md CHANGELOG.md CONTRIBUTING.md docs examples packaging ':!*_test.go' ':!packaging/debian' ':!packaging/release.sh' | tar --null -T - -cf - | tar -C "$work/$name" -xf -
mkdir "$work/$name/completion"
for shell in bash zsh fish; do "$work/$name/bin/hitherto" completion "$shell" >"$work/$name/completion/$shell"; done
archive "$name"
if debian "$system"; then
  libc=$(getconf GNU_LIBC_VERSION)
  deb hitherto "${system#*/}" "$work/$name" <<END
Depends: libc6 (>= ${libc#* }), libstdc++6, passwd
Provides: hitherto-agent
Conflicts: hitherto-agent
Replaces: hitherto-agent
Description: database for what many machines report
 Every answer names the sources that could change it, and how far behind each is.
 This package has the server, its commands and the agent.
END
fi

cd "$out"
sha256sum -- hitherto*_"$version"_* | tee SHA256SUMS

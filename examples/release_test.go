package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// It builds what is committed, from a clone, and runs it far from any checkout.
func TestReleaseRunsOnItsOwn(t *testing.T) {
	if os.Getenv("HITHERTO_TEST_RELEASE") != "1" {
		t.Skip("set HITHERTO_TEST_RELEASE=1, with dpkg-deb and systemd-analyze installed")
	}
	repository, err := filepath.Abs("..")
	check(t, err)
	dir := t.TempDir()
	shell := func(script string, env ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	shell(`git clone -q "file://$FROM" clone
		AGENTS="linux/$(go env GOARCH)" clone/packaging/release.sh dist
		(cd clone && GOBIN=$PWD/../installed GOFLAGS=-trimpath go install ./cmd/...)
		rm -rf clone
		(cd dist && sha256sum --quiet -c SHA256SUMS)
		mkdir unpacked && tar -C unpacked --strip-components 1 -xzf dist/hitherto_*.tar.gz
		cmp unpacked/bin/hitherto <(dpkg-deb --fsys-tarfile dist/hitherto_*.deb | tar -xO ./usr/bin/hitherto)
		dpkg-deb -x dist/hitherto_*.deb root
		dpkg-deb -x dist/hitherto-agent_*.deb agent-root
		agent-root/usr/bin/hitherto-agent --version | grep "$(dpkg-deb -f dist/hitherto_*.deb Version)"
		grep -q duckdb root/usr/share/doc/hitherto/copyright
		test -s root/usr/share/bash-completion/completions/hitherto`, "FROM="+repository)
	out := shell(`sed -i "s,^ExecStart=,&$PWD/root/usr/bin/," root/usr/lib/systemd/system/*.service; ` +
		`systemd-analyze verify root/usr/lib/systemd/system/*.service`)
	if out != "" {
		t.Errorf("systemd says:\n%s", out)
	}
	for _, programs := range []string{"root/usr/bin", "installed"} {
		out := shell(`cd "$(mktemp -d -p .)"
			hitherto demo | grep -c 'could change this answer' >/dev/null
			hitherto serve --data d --http 127.0.0.1:0 2>log &
			trap 'kill $!; wait $!' EXIT
			until HITHERTO_SERVER=$(grep -o 'http://[^ ]*' log); do kill -0 $!; sleep 0.1; done
			export HITHERTO_SERVER
			echo 'Mar 15 14:20:05 m4 backup[71]: disk is full' >messages.log
			hitherto-agent --state state --tail messages.log --format syslog --source m4 --once
			hitherto query 'SELECT source, message FROM syslog'`, "PATH="+filepath.Join(dir, programs)+":/usr/bin:/bin")
		if !strings.Contains(out, "m4     | disk is full") ||
			!strings.Contains(out, "1 of 1 source could change this answer") {
			t.Errorf("from %s:\n%s", programs, out)
		}
	}
}

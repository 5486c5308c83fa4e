package cli

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
)

func TestTokenAndTLSGuardBothPorts(t *testing.T) {
	const token = "0123456789abcdef"
	// Package httptest has a certificate for loopback.
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	cert := write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	flags := []string{
		"serve", "--data", filepath.Join(dir, "d"), "--http", "127.0.0.1:0", "--pg", "127.0.0.1:0",
		"--tls-cert", cert, "--tls-key",
		write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), "--token-file",
	}
	good, empty := write("token", []byte("\ufeff"+token+"\r\n")), write("empty", nil)
	if err != nil {
		t.Fatal(err)
	}
	out, refused := exec.CommandContext(t.Context(), "hitherto", append(flags, empty)...).CombinedOutput()
	if refused == nil || !strings.Contains(string(out), "must hold one token") {
		t.Errorf("with an empty token: %v, %s", refused, out)
	}

	server := &process{cmd: exec.CommandContext(t.Context(), "hitherto", append(flags, good)...)}
	log, err := server.cmd.StderrPipe()
	if err = errors.Join(err, server.cmd.Start()); err != nil {
		t.Fatal(err)
	}
	defer server.kill()
	var pg string
	for lines := bufio.NewScanner(log); (pg == "" || server.url == "") && lines.Scan(); {
		pg += strings.TrimPrefix(regexp.MustCompile(`address=\S+`).FindString(lines.Text()), "address=")
		server.url += regexp.MustCompile(`https://\S+`).FindString(lines.Text())
	}

	for given, want := range map[string]string{
		"": "needs one of its tokens", token + "0": "needs one of its tokens", token: "42",
	} {
		query := exec.CommandContext(t.Context(), "hitherto", "query", "--server", server.url, "--token", given,
			"SELECT 6 * 7")
		query.Env = append(os.Environ(), "SSL_CERT_FILE="+cert)
		out, err := query.CombinedOutput()
		if !strings.Contains(string(out), want) || (err == nil) != (given == token) {
			t.Errorf("over HTTPS with %q: %v, %s", given, err, out)
		}
		conn, err := pgx.Connect(t.Context(),
			fmt.Sprintf("postgres://hitherto:%s@%s/hitherto?sslmode=verify-full&sslrootcert=%s", given, pg, cert))
		if err == nil {
			err = errors.Join(conn.Ping(t.Context()), conn.Close(t.Context()))
		}
		if (err == nil) != (given == token) {
			t.Errorf("over the PostgreSQL protocol with %q: %v", given, err)
		}
	}

	// A relay has TLS too, and the server takes no other.
	t.Setenv("SSL_CERT_FILE", cert)
	config := fmt.Sprintf("server: %s\ntoken: %s\nlisten: 127.0.0.1:0\n", server.url, token)
	plain, err := startUntil(t.Context(), "so must its relays", "relay", "--config",
		write("plain.yaml", []byte(config)))
	if err != nil {
		t.Fatal(err)
	}
	plain.kill()
	relay, err := startUntil(t.Context(), `https://\S+`, "relay", "--config",
		write("relay.yaml", []byte(config+"tls_cert: cert.pem\ntls_key: key.pem\n")))
	if err != nil {
		t.Fatal(err)
	}
	defer relay.kill()
	w, err := (&client.Client{Server: relay.url, Token: token, HTTP: donor.Client()}).Watch(t.Context(),
		client.Watch{SQL: "SELECT 6 * 7"})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	event, err := w.Next()
	if err != nil || event.Value == nil || string(event.Value.Rows[0][0]) != "42" {
		t.Errorf("through the relay: %+v, %v", event, err)
	}
}

func TestRenewedCertificateIsTakenUp(t *testing.T) {
	cert, key, g := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key"), &guard{
		log: slog.New(slog.DiscardHandler),
	}
	// Each is written at a time of its own, since the clock of files is coarse.
	write := func(path, kind string, der []byte, at int64) {
		err := errors.Join(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600),
			os.Chtimes(path, time.Time{}, time.Unix(at, 0)))
		if err != nil {
			t.Fatal(err)
		}
	}
	serving := func() int64 {
		c, _ := g.tls.GetCertificate(nil)
		return c.Leaf.SerialNumber.Int64()
	}
	for serial := int64(1); serial <= 2; serial++ {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
		signed, _ := x509.CreateCertificate(rand.Reader, template, template, public, private)
		secret, _ := x509.MarshalPKCS8PrivateKey(private)
		write(cert, "CERTIFICATE", signed, serial)
		if serial == 2 && serving() != 1 {
			t.Error("a certificate was taken up without its key")
		}
		if write(key, "PRIVATE KEY", secret, serial); serial == 1 {
			if err := g.useCertificate(cert, key); err != nil {
				t.Fatal(err)
			}
		}
		if serving() != serial {
			t.Errorf("certificate %d is not served", serial)
		}
	}
}

func TestFlagWinsOverVariableAndThatOverFile(t *testing.T) {
	dir := t.TempDir()
	config, data := filepath.Join(dir, "server.yaml"), filepath.Join(dir, "from-file")
	err := os.WriteFile(config, []byte("data: "+data+"\nhttp: no address\nmemory: 2GiB\n"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HITHERTO_MEMORY", "1GiB")
	t.Setenv("HITHERTO_HTTP", "none either")
	s, err := startUntil(t.Context(), "memory=1073741824 query_memory=268435456",
		"serve", "--config", config, "--http", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer s.kill()
	if _, err := os.Stat(data); err != nil {
		t.Error(err)
	}
}

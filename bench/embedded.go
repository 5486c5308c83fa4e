package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// embedded is a peer that is a library. A small program in peers/ holds it, and answers each line with a line.
type embedded struct {
	session
	process *exec.Cmd
	dir     string
}

// session asks a peer one thing at a time.
type session struct {
	in  io.WriteCloser
	out *bufio.Reader
}

// startEmbedded adds a directory for the peer's data to its command.
func startEmbedded(ctx context.Context, s setup, program string, args ...string) (e *embedded, err error) {
	e = &embedded{dir: filepath.Join(s.dir, "peer")}
	e.process = exec.CommandContext(ctx, program, append(args, e.dir)...)
	e.process.Stderr = os.Stderr
	if e.in, err = e.process.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := e.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	e.out = bufio.NewReaderSize(out, 64<<10)
	return e, e.process.Start()
}

// ask returns the answer to the last line.
func (e session) ask(lines ...string) (answer string, err error) {
	for _, line := range lines {
		if _, err = io.WriteString(e.in, line+"\n"); err == nil {
			answer, err = e.out.ReadString('\n')
		}
		if err != nil {
			return "", fmt.Errorf("the peer has ended; docs/performance.md says how to install it: %w", err)
		}
	}
	return strings.TrimSpace(answer), nil
}

func (e *embedded) stop() error {
	return errors.Join(e.in.Close(), e.process.Wait(), os.RemoveAll(e.dir))
}

// writeSynced writes a peer's input. Were it not synced, the kernel would write it during somebody's run.
func writeSynced(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}

func startClickHouse(ctx context.Context, s setup) (*embedded, error) {
	return startEmbedded(ctx, s, "node", "peers/clickhouse.js")
}

// connect opens another session of a ClickHouse. It has to be closed before the peer is stopped.
func (e *embedded) connect(ctx context.Context) (session, error) {
	if _, err := e.ask("SELECT 1"); err != nil { // once it answers, it listens
		return session{}, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", e.dir+".sock")
	return session{conn, bufio.NewReader(conn)}, err
}

// clickHouseDurable makes an insert as durable as an upload.
const clickHouseDurable = " SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"

func startLucene(ctx context.Context, s setup) (*embedded, error) {
	jars, _ := filepath.Glob("/usr/share/java/lucene-core-8*.jar")
	if len(jars) == 0 {
		return nil, errors.New("install liblucene8-java, or pass -peers=false")
	}
	return startEmbedded(ctx, s, "java", "-Xmx2g", "-cp", jars[0], "peers/Lucene.java")
}

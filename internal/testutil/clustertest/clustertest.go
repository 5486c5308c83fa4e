// Package clustertest runs what a cluster stands on, for tests and benchmarks: a real PostgreSQL, and SeaweedFS as S3.
// Both listen on loopback only, and keep their data in a temporary directory.
package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// Need skips a test unless those with backends are asked for. They then fail if a program is missing.
func Need(t *testing.T) {
	if os.Getenv("HITHERTO_TEST_CLUSTER") != "1" {
		t.Skip("set HITHERTO_TEST_CLUSTER=1, with PostgreSQL and SeaweedFS installed")
	}
}

// For is Need, and then starts backends that last as long as the test, and sets their Env.
func For(t *testing.T) *Backends {
	Need(t)
	b, err := Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	for _, setting := range b.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return b
}

// Backends can hold many clusters, and is safe for concurrent use.
type Backends struct {
	dir      string
	postgres *postgres
	s3       *seaweed
	clusters atomic.Int64
}

// Start returns once both backends serve reads and writes. They outlive ctx, until Close.
func Start(ctx context.Context) (_ *Backends, err error) {
	port, err := porttest.Reserve(1 + seaweedPorts)
	if err != nil {
		return nil, err
	}
	b := &Backends{}
	if b.dir, err = openTempDir(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.Close())
		}
	}()
	if b.postgres, err = newPostgres(filepath.Join(b.dir, "postgres"), port); err != nil {
		return nil, err
	}
	if b.s3, err = newSeaweed(filepath.Join(b.dir, "seaweed"), port+1); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return b.StartS3(ctx) })
	group.Go(func() error { return b.postgres.initialize(ctx, "--no-sync") }) // its commits are synced as usual
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return b, nil
}

// Close kills the backends and removes their data.
func (b *Backends) Close() error {
	var errs []error
	if b.postgres != nil {
		errs = append(errs, b.KillPostgres())
	}
	if b.s3 != nil {
		errs = append(errs, b.KillS3())
	}
	return errors.Join(append(errs, os.RemoveAll(b.dir))...)
}

// Env returns the AWS_* variables, as NAME=value, that lead a client to this S3 and nowhere else.
func (b *Backends) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_REGION=" + region,
		"AWS_ENDPOINT_URL=http://" + b.s3.address,
		"AWS_ENDPOINT_URL_S3=http://" + b.s3.address, // an inherited one would win
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// NewCluster returns a new empty database, and a new prefix.
func (b *Backends) NewCluster(ctx context.Context) (catalogURL, storeURL string, err error) {
	name := fmt.Sprint("cluster", b.clusters.Add(1))
	if err := b.postgres.exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", "", fmt.Errorf("create database %s: %w", name, err)
	}
	return b.postgres.url(name), "s3://" + bucket + "/" + name, nil
}

// KillPostgres ends PostgreSQL as a crash would: with no checkpoint, so that it has to recover from its log.
func (b *Backends) KillPostgres() error { return b.postgres.kill() }

// StartPostgres starts it again on the same port and data, and returns once it serves reads and writes.
func (b *Backends) StartPostgres(ctx context.Context) error { return b.postgres.start(ctx) }

// KillS3 ends SeaweedFS with SIGKILL. It keeps every object that it has acknowledged.
func (b *Backends) KillS3() error { return b.s3.kill() }

// StartS3 starts it again on the same ports and data, and returns once it serves reads and writes.
func (b *Backends) StartS3(ctx context.Context) error { return b.s3.start(ctx) }

// Processes returns the ids of the two, which must be running.
func (b *Backends) Processes() (postgres, s3 int) { return b.postgres.pid(), b.s3.pid() }

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/base/bytesize"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/local"
)

const minLease = 3 * time.Second

// membership has the flags by which a process joins a cluster.
type membership struct {
	cluster.Backend
	workers int
}

func clusterFlags(cmd *cobra.Command, c *cluster.Backend) {
	cmd.Flags().StringVar(&c.Catalog, "catalog", "",
		"a cluster's PostgreSQL database, as a `URL`; the PG* variables fill in the rest")
	cmd.Flags().StringVar(&c.Store, "store", "",
		"a cluster's files, as the `URL` s3://bucket/prefix; the AWS_* variables say how to get there")
	cmd.MarkFlagsRequiredTogether("catalog", "store")
}

func (m *membership) addFlags(cmd *cobra.Command) {
	clusterFlags(cmd, &m.Backend)
	addFlag(cmd, "workers", "number",
		"how many pipeline steps this process does at once; in a cluster, 0 leaves them to others",
		func(text string) (err error) {
			m.workers, err = strconv.Atoi(text)
			if err != nil || m.workers < 0 || m.workers > 256 {
				return errors.New("it must be from 0 to 256")
			} else if m.workers == 0 {
				m.workers = storage.NoWorkers
			}
			return nil
		})
	addFlag(cmd, "cache-size", "size", "the disk for copies of a cluster's files (default 20GB)",
		func(text string) (err error) {
			m.DiskBytes, err = bytesize.Parse(text)
			if err == nil && m.DiskBytes <= 0 {
				return errors.New("it must be above 0")
			}
			return err
		})
	addFlag(cmd, "lease", "duration", "how long a cluster keeps files for this process if it falls silent; "+
		"its work is taken over after a sixth of that (default 30s)", func(text string) (err error) {
		m.Lease, err = duration.Parse(text)
		if err == nil && m.Lease < minLease {
			return fmt.Errorf("it must be at least %s", minLease)
		}
		return err
	})
}

// apply returns the backend that the flags choose.
func (m *membership) apply(options *storage.Options, role string) (storage.Backend, error) {
	if options.Workers = m.workers; m.Catalog == "" {
		if m.workers == storage.NoWorkers || m.Backend != (cluster.Backend{}) {
			return nil,
				errors.New("--workers 0, --cache-size and --lease are for a cluster, which needs --catalog and --store")
		}
		return local.Backend{}, nil
	}
	host, _ := os.Hostname() // it is only for people
	m.Name = fmt.Sprintf("%s (%s, pid %d)", role, host, os.Getpid())
	return m.Backend, nil
}

// keepCache waits until ctx ends, or fails when the process has lost its cache.
func keepCache(ctx context.Context, lost <-chan struct{}) error {
	select {
	case <-ctx.Done():
		return nil
	case <-lost:
		return datadir.ErrLost
	}
}

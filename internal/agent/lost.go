package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

var errStateGone = errors.New("the state directory was removed")

// stateWatcher returns what waits until the lock, or a stream's directory, is no longer there. A spool could write
// nothing from then on.
func stateWatcher(ctx context.Context, dir string) func() error {
	entries, _ := os.ReadDir(dir) // it has just been used
	return func() error {
		for bell.Sleep(ctx, time.Second) == nil {
			for _, e := range entries {
				_, err := os.Stat(filepath.Join(dir, e.Name()))
				if errors.Is(err, fs.ErrNotExist) && (e.IsDir() || e.Name() == lockFile) {
					return errStateGone
				}
			}
		}
		return nil
	}
}

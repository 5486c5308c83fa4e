package filecache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/filecache"
)

const objectBytes = 100

// bucket has an object for every name but "missing", made of that name.
type bucket struct {
	down atomic.Bool
	gets atomic.Int64
}

func content(name string) string { return fmt.Sprintf("%*s", objectBytes, name) }

func (b *bucket) Get(_ context.Context, name string) (io.ReadCloser, error) {
	switch b.gets.Add(1); {
	case b.down.Load():
		return nil, errors.New("down")
	case name == "missing":
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(strings.NewReader(content(name))), nil
}

func (*bucket) Put(context.Context, string, io.ReaderAt, int64) error { return errors.ErrUnsupported }

func newCache(t *testing.T, objects int64) (*filecache.Cache, *bucket) {
	b := &bucket{}
	return &filecache.Cache{
		FS: disk.OS{}, Bucket: b, Life: t.Context(), Dir: t.TempDir(), Scratch: t.TempDir(),
		Room: objects * objectBytes, Evicted: func(string) {},
	}, b
}

// use pins files, and reads them at their paths as the engine does.
func use(t *testing.T, c *filecache.Cache, meanwhile func(path string) error, names ...string) error {
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(c.Dir, name))
	}
	release, err := c.Pin(t.Context(), paths)
	defer release()
	for i := 0; i < len(paths) && err == nil; i++ {
		if meanwhile != nil {
			err = meanwhile(paths[i])
		}
		if got, failure := os.ReadFile(paths[i]); string(got) != content(names[i]) {
			return errors.Join(fmt.Errorf("%s has %q", names[i], got), failure)
		}
	}
	return err
}

func TestPinnedFilesStayAndTheRestFit(t *testing.T) {
	c, _ := newCache(t, 3)
	var users sync.WaitGroup
	for seed := range uint64(4) {
		users.Go(func() {
			r := rand.New(rand.NewPCG(seed, 0))
			for i := range 100 {
				err := use(t, c, []func(string) error{nil, c.Refetch}[i%2], fmt.Sprint(r.IntN(8)),
					fmt.Sprint(r.IntN(8)))
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	users.Wait()
	left, err := os.ReadDir(c.Dir)
	if err != nil || len(left) != 3 || c.Counts().Bytes != 3*objectBytes {
		t.Errorf("%v are left, counted as %+v: %v", left, c.Counts(), err)
	}
}

func TestLeastRecentlyUsedGoesFirst(t *testing.T) {
	c, b := newCache(t, 2)
	for name := range strings.FieldsSeq("a b a c a") {
		if err := use(t, c, nil, name); err != nil {
			t.Fatal(err)
		}
	}
	b.down.Store(true)
	cached, evicted := use(t, c, nil, "a", "c"), use(t, c, nil, "b")
	if cached != nil || refusal.CodeOf(evicted) != refusal.Unavailable || b.gets.Load() != 4 {
		t.Errorf("got %v and %v, in %d requests", cached, evicted, b.gets.Load())
	}
	b.down.Store(false)
	_, missing := c.Open(filepath.Join(c.Dir, "missing"), os.O_RDONLY)
	if !errors.Is(missing, fs.ErrNotExist) || use(t, c, nil, "b") != nil {
		t.Errorf("a missing object gave %v, or a failure has lasted", missing)
	}
}

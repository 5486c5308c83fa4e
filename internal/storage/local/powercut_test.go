package local

import (
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

var tears = flag.Int("tears", 1, "how many random ways to tear the unsynced writes are tried at each power cut")

// act is one of a script. effect is what it does to the content, or nil.
type act struct {
	name   string
	do     func(*site) error
	effect func(*content)
}

func defines(table, columns string) act {
	return act{"define " + table, func(s *site) error { return s.define(table, columns) }, func(c *content) {
		if c.columns[table] = strings.Count(columns, ",") + 1; columns == "" {
			c.drop(table)
		}
	}}
}

func uploads(name string, rows ...row) act {
	return act{name, func(s *site) error { return s.upload(rows...) }, func(c *content) {
		c.batch++
		for _, r := range rows {
			c.add(r.table, r.k, len(r.v))
		}
	}}
}

func flushes(to manifest.Stage) act {
	return act{name: "flush to " + string(to), do: func(s *site) error { return s.flush(to) }}
}

var restarts = act{name: "restart", do: (*site).reopen}

// spooled is an upload that outgrows memory. Its large row is replaced at once, so that only the log has it.
func spooled(k int64) act {
	return uploads("spooled upload", row{"keyed", k, strings.Repeat("x", 4<<20)}, row{"keyed", k, "small"},
		row{"plain", k, "b"})
}

func script() []act {
	return []act{
		defines("keyed", "k BIGINT PRIMARY KEY, v TEXT"), defines("plain", "k BIGINT, v TEXT"),
		uploads("upload", row{"keyed", 1, "a"}, row{"keyed", 2, "bb"}, row{"plain", 1, "ccc"}),
		flushes(manifest.Sorted),
		uploads("upload to a new segment", row{"keyed", 1, ""}, row{"keyed", 2, "dddd"}),
		restarts,
		defines("plain", "k BIGINT, v TEXT, added DOUBLE"),
		spooled(3),
		flushes(manifest.Merged),
		defines("plain", ""),
		uploads("upload after a drop", row{"keyed", 4, "e"}),
		flushes(manifest.Authority),
		restarts,
	}
}

// cutter cuts the power to a site, and starts a store on what is left.
type cutter struct {
	*site
	random *rand.Rand
	// acknowledged is what must be found, unless it is pending: that, with the act under way.
	acknowledged, pending content
	tried                 map[string]bool
	mu                    sync.Mutex
}

func newCutter(t *testing.T) *cutter {
	empty := content{columns: map[string]int{}, rows: map[string][]int{}}
	c := &cutter{
		site: newSite(t), random: rand.New(rand.NewPCG(1, 2)), acknowledged: empty, pending: empty,
		tried: map[string]bool{},
	}
	must(t, c.reopen())
	t.Cleanup(func() { c.fs.Intercept(nil) })
	return c
}

// run does an act, and keeps track of what it promises.
func (c *cutter) run(a act) error {
	if a.effect != nil {
		c.pending = c.acknowledged.next()
		a.effect(&c.pending)
	}
	err := a.do(c.site)
	if err == nil {
		c.acknowledged = c.pending
	}
	c.pending = c.acknowledged
	return err
}

// cut loses all that is not synced, then only the data, then none of it as a kill does, and then some.
func (c *cutter) cut(when string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	none, all, some := func() bool { return false }, func() bool { return true }, func() bool {
		return c.random.IntN(3) > 0
	}
	fates := append([][2]func() bool{{none, none}, {all, none}, {all, all}},
		slices.Repeat([][2]func() bool{{some, some}}, *tears)...)
	for i, fate := range fates {
		if c.t.Failed() {
			return
		}
		image, err := c.fs.PowerCut(c.path, fate[0], fate[1])
		if err == nil && c.isNew(image) {
			err = c.startOn(image)
		}
		if err != nil {
			c.t.Errorf("after a power cut of kind %d %s: %v", i, when, err)
		}
	}
}

// isNew tells whether an image is worth a start. Unless asked for a long run,
// it does not go by spools and table files that no catalog lists, which a start only deletes.
func (c *cutter) isNew(image disktest.Image) bool {
	key := fmt.Sprint(c.acknowledged, c.pending)
	for _, name := range slices.Sorted(maps.Keys(image)) {
		listed := func(catalog string) bool { return strings.Contains(string(image[catalog]), filepath.Base(name)) }
		if *tears == 1 &&
			(filepath.Ext(name) == ".spool" || filepath.Ext(name) == ".parquet" && !listed(datadir.CatalogFile) &&
				!listed(datadir.CatalogFile+manifest.LogSuffix)) {
			continue
		}
		key += fmt.Sprint(" ", name, len(image[name]), crc32.ChecksumIEEE(image[name]))
	}
	defer func() { c.tried[key] = true }()
	return !c.tried[key]
}

func (c *cutter) startOn(image disktest.Image) (err error) {
	dir := c.t.TempDir()
	if err := image.Write(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	checked, err := Check(c.t.Context(), dir)
	if err := errors.Join(append(checked.Problems, err)...); err != nil {
		return fmt.Errorf("check: %w", err)
	}
	s, err := Backend{}.Open(c.t.Context(), dir, storage.Options{Paused: true})
	if err != nil {
		return err
	}
	found, err := contentOf(s)
	got := found.String()
	if err == nil && (got != c.acknowledged.String() && got != c.pending.String() || checked.Seq != found.seq) {
		err = fmt.Errorf("found %v, checked up to %d\nwant  %v\nor    %v",
			found, checked.Seq, c.acknowledged, c.pending)
	}
	return errors.Join(err, s.Close())
}

func TestPowerCutAtEachPoint(t *testing.T) {
	t.Parallel()
	c := newCutter(t)
	for _, a := range script() {
		c.fs.Intercept(func(op disktest.Op, path string) error {
			c.cut(fmt.Sprintf("in %q, before %s %s", a.name, op, path))
			return nil
		})
		must(t, c.run(a))
		c.cut(fmt.Sprintf("after %q", a.name))
	}
	t.Log(len(c.tried), "starts")
}

// TestEachCallFailsInTurn tries each act again and again, with another of its calls failing, until all have.
// A call is known by its stack, since its number changes with what the tries before have got done.
func TestEachCallFailsInTurn(t *testing.T) {
	t.Parallel()
	type call struct {
		stack [16]uintptr
		nth   int
	}
	c, ops := newCutter(t), map[disktest.Op]int{}
	for _, a := range script() {
		failed := map[call]bool{}
		for err := disktest.ErrInjected; err != nil && !t.Failed(); {
			var mu sync.Mutex
			var fault disktest.Op
			made := map[call]bool{}
			c.fs.Intercept(func(op disktest.Op, _ string) error {
				mu.Lock()
				defer mu.Unlock()
				var this call
				for runtime.Callers(0, this.stack[:]); made[this]; {
					this.nth++
				}
				made[this] = true
				if fault != "" || failed[this] {
					return nil
				}
				fault, failed[this] = op, true
				return disktest.ErrInjected
			})
			err = c.run(a)
			c.fs.Intercept(nil)
			switch ops[fault]++; {
			case err == nil && fault != "" && fault != disktest.Remove:
				t.Fatalf("%q succeeded although its %s failed", a.name, fault)
			case err != nil && (!errors.Is(err, disktest.ErrInjected) ||
				a.effect != nil && refusal.CodeOf(err) != refusal.Unavailable):
				t.Fatalf("%q, with a failed %s: %v", a.name, fault, err)
			}
			if c.Store != nil {
				found, err := contentOf(c.Store)
				if err != nil || found.String() != c.acknowledged.String() {
					t.Fatalf("%q, with a failed %s: %v\nfound %v\nwant  %v", a.name, fault, err, found, c.acknowledged)
				}
			}
			c.cut(fmt.Sprintf("after %q, with a failed %s", a.name, fault))
			// a small upload may go into the file whose name is in doubt
			if fault == disktest.SyncDir && c.Store != nil {
				must(t, c.run(uploads("heartbeat")))
				c.cut(fmt.Sprintf("after the heartbeat that followed %q", a.name))
			}
		}
	}
	for _, op := range []disktest.Op{
		disktest.Open, disktest.Write, disktest.Truncate, disktest.Sync, disktest.Remove, disktest.Rename,
		disktest.SyncDir,
	} {
		if ops[op] == 0 {
			t.Errorf("no %s was failed", op)
		}
	}
	t.Log(ops, len(c.tried), "starts")
}

// An upload that was written but never acknowledged is seen after a restart, and so has to stay.
func TestWhatARestartShowsSurvivesAPowerCut(t *testing.T) {
	for op, a := range map[disktest.Op]act{
		disktest.Sync: uploads("upload", row{"plain", 1, "a"}), disktest.SyncDir: spooled(1),
	} {
		c := newCutter(t)
		must(t, errors.Join(c.run(script()[0]), c.run(script()[1])))
		dead := false
		c.fs.Intercept(func(next disktest.Op, _ string) error {
			if dead = dead || next == op; dead {
				return disktest.ErrKilled
			}
			return nil
		})
		if err := errors.Join(c.run(a), c.close()); !errors.Is(err, disktest.ErrKilled) {
			t.Fatal(err)
		}
		c.fs.Intercept(nil)
		must(t, c.run(act{do: restarts.do, effect: a.effect}))
		c.cut("after a kill at " + string(op))
	}
}

func TestCatalogIsSyncedBeforeRecoveryDeletes(t *testing.T) {
	s, after := newSite(t), newSite(t)
	must(t, s.reopen())
	must(t, errors.Join(s.define("plain", "k BIGINT, v TEXT"), s.upload(row{"plain", 1, "a"}),
		s.flush(manifest.Sorted)))
	must(t, os.CopyFS(after.path, os.DirFS(s.path))) // as a kill leaves it
	must(t, os.WriteFile(filepath.Join(after.path, datadir.TablesDir, "replaced.parquet"), nil, 0o600))
	var calls []string
	after.fs.Intercept(func(op disktest.Op, path string) error {
		if op == disktest.Sync || op == disktest.Remove {
			calls = append(calls, string(op)+" "+filepath.Base(path))
		}
		return nil
	})
	must(t, after.reopen())
	if want := []string{"sync catalog.sqlite-wal", "remove replaced.parquet"}; !slices.Equal(calls, want) {
		t.Errorf("got %q, want %q", calls, want)
	}
}

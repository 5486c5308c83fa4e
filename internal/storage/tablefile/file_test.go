package tablefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const columns = "k BIGINT PRIMARY KEY, words TEXT, few TEXT, absent TEXT, flag BOOLEAN, " +
	"wide BIGINT, x DOUBLE, seen TIMESTAMPTZ"

func parse(t testing.TB, columns string) *schema.Table {
	table, err := statement.ParseTable("CREATE TABLE t ("+columns+") WITH (text = 'words')", 1, 1)
	must(t, err)
	return table
}

// row has the key 2i. Each column takes another way through the writer.
func row(i int) []schema.Value {
	n := int64(i)
	values := []schema.Value{
		schema.IntValue(2 * n), schema.TextValue(fmt.Sprint("line", i, " of kind", i%7)),
		schema.TextValue(fmt.Sprint("é", i%5)), {},
		schema.BoolValue(i%11 == 1), schema.IntValue([]int64{math.MinInt64, math.MaxInt64, 0}[i%3]),
		schema.FloatValue([]float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), float64(i) / 4}[i%4]),
		{Type: schema.Timestamp, Word: n*1e6 - 1e9},
	}
	if i%3 == 1 {
		values[2+i%6] = schema.Value{}
	}
	return values
}

// sample is a file of rows, of which every hundredth is a delete.
type sample struct {
	*Dir
	table *schema.Table
	file  File
	rows  *schema.Batch
}

func write(t testing.TB, rows int) sample {
	s := sample{Dir: openDir(t, t.TempDir()), table: parse(t, columns)}
	s.rows = schema.NewBatch(s.table)
	for i := range rows {
		s.rows.Append(row(i), i%100 == 99)
	}
	s.store(t)
	return s
}

func (s *sample) store(t testing.TB) {
	rows := s.rows.Len()
	s.rows.Seqs().Reset()
	s.rows.Seqs().AppendRepeated(schema.IntValue(7), rows)
	w, err := s.Create(s.table)
	must(t, err)
	must(t, w.Write(s.rows))
	s.file, err = w.Finish()
	must(t, err)
}

func openDir(t testing.TB, path string) *Dir {
	d := NewDir(disk.OS{}, path)
	d.SetCache(1 << 20)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func (s sample) scan() (_ *schema.Batch, err error) {
	r, err := s.Open(s.table, s.file)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	for all := schema.NewBatch(s.table); ; {
		b, err := r.Next()
		if b == nil {
			return all, err
		}
		all.AppendRange(b, 0, b.Len())
	}
}

func (s sample) lookUp(low, high int) (*schema.Batch, error) {
	key := func(k int) schema.Key { return schema.Key{schema.IntValue(int64(k))} }
	search, found := s.Search(s.table, schema.KeyRange{Low: key(low), High: key(high)}), schema.NewBatch(s.table)
	defer search.Close()
	span, err := search.Find(&s.file, true)
	for vector := 0; err == nil && span.Len() > 0 && vector < len(found.Vectors); vector++ {
		err = search.Read(&s.file, span, found, []int{vector})
	}
	return found, err
}

// match returns the keys of the rows whose words match.
func (s sample) match(text string) ([]int64, error) {
	q, err := fulltext.Parse(text)
	if err != nil {
		return nil, err
	}
	rows, err := s.Matching(&s.file, 1, q)
	if err != nil {
		return nil, err
	}
	search, found := s.Search(s.table, schema.KeyRange{}), schema.NewBatch(s.table)
	defer search.Close()
	err = search.ReadRows(&s.file, rows, found, []int{0, 1})
	return found.Vectors[0].Words, err
}

// want compares a batch with the sample's rows from one up to another.
func (s sample) want(t *testing.T, b *schema.Batch, from, to int) {
	t.Helper()
	if b.Len() != to-from {
		t.Fatalf("got %d rows, want those from %d to %d", b.Len(), from, to)
	}
	for vector := range b.Vectors {
		for i := range b.Len() {
			got, want := b.Vectors[vector].At(i), s.rows.Vectors[vector].At(from+i)
			if got.Type != want.Type || got.Word != want.Word || !bytes.Equal(got.Bytes, want.Bytes) {
				t.Fatalf("row %d has %v in vector %d, want %v", from+i, got, vector, want)
			}
		}
	}
}

func TestEveryWayOfReadingGivesWhatWasWritten(t *testing.T) {
	t.Parallel()
	const rows = rowGroupRows + pageRows + 5
	s := write(t, rows)
	f := s.file
	if f.Rows != rows || f.Min[0].Word != 0 || f.Max[0].Word != 2*(rows-1) || f.Traits.NoDeletes {
		t.Errorf("it is described as %+v", f)
	}
	all, err := s.scan()
	must(t, err)
	s.want(t, all, 0, rows)

	// By the second round it has made its index of extents, and its filter.
	for range 2 {
		for _, edge := range []int{1, blockRows, pageRows, rowGroupRows, rows - 3} {
			for low := 2*edge - 3; low < 2*edge+3; low++ {
				for _, high := range []int{low, low + 1, low + 3*blockRows} {
					found, err := s.lookUp(low, high)
					must(t, err)
					s.want(t, found, (low+1)/2, min(rows, (high+2)/2))
				}
			}
		}
		for k := range rows / rowsPerSearch {
			_, err := s.lookUp(2*k, 2*k)
			must(t, err)
		}
	}
	keys, err := s.match(`"line3 of" OR line12289* kind0`)
	if err != nil || !slices.Equal(keys, []int64{6, 2 * 122892, 2 * 122899}) {
		t.Errorf("it matched %v, %v", keys, err)
	}
}

func TestColumnsThatWereAddedAreNull(t *testing.T) {
	s := write(t, 1)
	s.table = parse(t, columns+", added BIGINT")
	s.rows = schema.NewBatch(s.table)
	s.rows.Append(append(row(0), schema.Value{}), false)
	s.rows.Seqs().Reset()
	s.rows.Seqs().Append(schema.IntValue(7))
	all, err := s.scan()
	found, lookUpErr := s.lookUp(0, 0)
	must(t, errors.Join(err, lookUpErr))
	s.want(t, all, 0, 1)
	s.want(t, found, 0, 1)
}

// readAll returns the error of each way of reading.
func (s sample) readAll() []error {
	_, scanned := s.scan()
	_, point := s.lookUp(10, 10)
	_, some := s.lookUp(0, 1000)
	_, matched := s.match(`"of kind3" OR line1* NOT line11`)
	return []error{scanned, s.Copy(io.Discard, s.file), point, some, matched}
}

func TestDamageIsRememberedUntilItIsMended(t *testing.T) {
	s := write(t, 10)
	sound, err := os.ReadFile(s.Path(s.file))
	must(t, errors.Join(err, os.WriteFile(s.Path(s.file), sound[1:], 0o600)))
	var noticed []bool
	s.Noticed = func(_ File, damage *Damage, release func() error) {
		noticed = append(noticed, damage != nil)
		must(t, release())
	}
	s.Refetch = func(string) error { return errors.ErrUnsupported }
	for _, err := range s.readAll() {
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), s.file.Name) || !s.Unreadable(s.file) {
			t.Errorf("got %v", err)
		}
	}
	s.Refetch = func(path string) error { return os.WriteFile(path, sound, 0o600) }
	must(t, errors.Join(s.readAll()...))
	if s.Damage() != nil || !slices.Equal(noticed, []bool{true, false}) {
		t.Errorf("it has the damage %v, and noticed %v", s.Damage(), noticed)
	}
}

// The catalog has no checksums of its own.
func TestDescriptionMustBeTheFiles(t *testing.T) {
	whole := write(t, 10)
	for name, change := range map[string]func(*File){
		"rows": func(f *File) { f.Rows-- }, "no rows": func(f *File) { f.Rows = 0 },
		"bytes":   func(f *File) { f.Bytes = -9 },
		"paths":   func(f *File) { f.Traits.Paths = map[Path]Kind{"1\ta": Texts} },
		"columns": func(f *File) { f.Columns-- }, "no columns": func(f *File) { f.Columns = -9 },
	} {
		s := whole
		s.Dir = openDir(t, whole.path)
		change(&s.file)
		if _, err := s.Lend(s.file); !errors.Is(err, ErrDamaged) {
			t.Errorf("with wrong %s it gave %v", name, err)
		}
	}
}

func TestRemoveOthersSparesWhatIsNotOurs(t *testing.T) {
	s := write(t, 1)
	for _, name := range []string{"notes", "t1_left.parquet"} {
		must(t, os.WriteFile(s.Path(File{Name: name}), nil, 0o600))
	}
	must(t, s.RemoveOthers([]File{s.file}))
	names, err := s.fs.List(s.path)
	if err != nil || !slices.Equal(names, []string{"notes", s.file.Name}) {
		t.Errorf("it left %q, %v", names, err)
	}
}

// A file is never read once it is damaged. One that was verified before that still fails a scan and a copy, which
// verify it anew, and gives a lookup its rows or an error. Its text index has no checksum of its own.
func FuzzDamagedFile(f *testing.F) {
	whole := write(f, 300)
	sound, err := os.ReadFile(whole.Path(whole.file))
	must(f, err)
	for at := 0; at < len(sound); at += 97 {
		f.Add(uint16(at), []byte{0xff, 0x7f}[:1+at%2], uint16(0))
	}
	for _, at := range []uint16{91, 849, 860, 892} { // in the headers of pages
		f.Add(at, []byte{0x40}, uint16(0))
	}
	f.Add(uint16(len(sound)-5), []byte{0x7f}, uint16(0)) // the size of the footer
	f.Add(uint16(0), []byte{}, uint16(1))
	f.Fuzz(func(t *testing.T, at uint16, flips []byte, lost uint16) {
		damaged, early, late := disktest.Damage(sound, int(at), flips, int(lost)), whole, whole
		path := t.TempDir()
		early.Dir, late.Dir = openDir(t, path), openDir(t, path)
		must(t, os.WriteFile(late.Path(late.file), sound, 0o600))
		_, err := late.openForSearch(&late.file)
		if err == nil && len(flips)%2 == 0 { // it has also indexed the pages
			_, err = late.lookUp(0, 0)
		}
		must(t, errors.Join(err, os.WriteFile(late.Path(late.file), damaged, 0o600)))

		if found, err := late.lookUp(0, 1000); err == nil {
			late.want(t, found, 0, 300)
		}
		_, _ = late.match(`"of kind3" OR line1* NOT line11`)
		defer disktest.LimitAllocation(t)()
		_, scanned := late.scan()
		for _, err := range append(early.readAll(), scanned, late.Copy(io.Discard, late.file)) {
			if (err == nil) != bytes.Equal(damaged, sound) {
				t.Errorf("got %v", err)
			}
		}
	})
}

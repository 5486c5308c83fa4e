package load

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The server remembers two things of each file, each as the _state of a stream.
//
// A copyStream carries the rows of one file, and says which prefix of it is stored. It is found by the file's first
// record, so under any name. Files that start alike have one each, numbered from 0. Its batch numbers keep two
// loads from both storing what follows that prefix.
//
// A nameStream says which file a path had last. Only by that can a file that was edited be told from a new one.
//
// Where rows name their sources, a stream is the token's unless its name has an owner. That is the source of the file's
// first record. A path has a nameStream of each kind, since an edit can change the owner.

const (
	stateVersion = 1
	// maxOwnerBytes leaves room for the rest of a stream's name.
	maxOwnerBytes = schema.MaxNameBytes - 64
)

// versioned is what every state starts with.
type versioned struct {
	Version int `json:"version"`
}

// markState is that of a stream which says something only by being there. It tells the server when to forget it.
type markState struct {
	Version int     `json:"version"`
	Tables  []int64 `json:"tables"`
	Vouched bool    `json:"vouched,omitempty"`
}

type copyStream struct {
	name  string
	batch int64
	state copyState
}

func (c copyStream) isUsed() bool { return c.state.Version > 0 }

type copyState struct {
	Version int `json:"version"`
	prefix
	// Rejected counts the records of the prefix that became rejects.
	Rejected int64 `json:"rejected,omitempty"`
	// OpenRow is the identity of the prefix's last row, if that had no line end and so may be half a row.
	OpenRow string `json:"open_row,omitempty"`
	// Follows is the last time before the file's own, and Last that of the prefix.
	Follows time.Time `json:"follows,omitzero"`
	Last    time.Time `json:"last,omitzero"`
	// Path is the nameStream of the file that was loaded last.
	Path string `json:"path,omitempty"`
	// Tables are those that have what follows from the prefix.
	// The jobs of HTCondor can be dropped while the events stay.
	Tables []int64 `json:"tables"`
	// Table is the firstName, by which the server knows that a later table may have a copy of the rows.
	Table string `json:"table"`
}

type nameStream struct {
	name  string
	batch int64
	state nameState
}

type nameState struct {
	Version int    `json:"version"`
	Copy    string `json:"copy"`
	Sample  sample `json:"sample"`
	// Turn tells which of a path's streams was written last.
	Turn int64 `json:"turn,omitempty"`
}

// streamFor names a stream. Other tables, options and dialects have other rows, and so other streams.
func (l *loader) streamFor(f *file, owner string, parts ...any) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %v %q %q %v",
		l.firstName(), l.Dialect, l.Source, l.Settings(f.name), parts))
	if owner != "" {
		return fmt.Sprintf("load:%s:%.16x", owner, digest)
	}
	return fmt.Sprintf("load-%.16x", digest)
}

func (l *loader) firstName() string {
	return schema.FoldCase(cmp.Or(l.tables[0].FirstName, l.tables[0].Name))
}

func (l *loader) copiesKey(f *file) string { return l.streamFor(f, f.firstSource, f.first) }

// readFirst sets f.first and f.firstSource.
// It goes by the record as it is written, since whether that makes a row depends on the table.
func (l *loader) readFirst(ctx context.Context, f *file) error {
	t, source := l.tables[0], l.Host
	err := l.reread(ctx, f, func(r *format.Record) error {
		f.first = l.traceOf(r).hash
		for _, field := range r.Fields {
			if format.FindColumn(t, string(field.Name)) == t.Source && len(field.Text) > 0 {
				source = string(field.Text)
			}
		}
		return errEnough
	})
	f.firstSource = ""
	if err != nil || l.Source != "" || t.Source == schema.None {
		return err
	}
	for _, s := range l.Settings(f.name) {
		if format.FindColumn(t, s.Column) == t.Source {
			source = s.Value
		}
	}
	if schema.CheckName("source", source) == nil && len(source) <= maxOwnerBytes {
		f.firstSource = source
	}
	return nil
}

// fetchState returns a stream's last batch, which is 0 if there is none.
func (l *loader) fetchState(ctx context.Context, stream string, state any) (int64, error) {
	if l.tables[0].ID == 0 {
		return 0, nil // it is yet to be made
	}
	position, err := l.client.Stream(ctx, l.Source, stream)
	if err != nil || position.Batch == 0 {
		return 0, err
	}
	var header versioned
	if json.Unmarshal([]byte(position.State), &header) != nil || header.Version != stateVersion {
		return 0, fmt.Errorf("the stream %s was written by a later version of hitherto load; use that one", stream)
	}
	return position.Batch, json.Unmarshal([]byte(position.State), state)
}

// fetchCopy leaves out the state of a file whose rows have gone with an earlier table.
func (l *loader) fetchCopy(ctx context.Context, name string) (c copyStream, err error) {
	c.name = name
	c.batch, err = l.fetchState(ctx, name, &c.state)
	if l.isEarlier(c.state) && !l.refilled {
		c.state = copyState{}
	}
	return c, err
}

// copiesLike returns the streams of the files that start as f does, and last one that has no batch.
func (l *loader) copiesLike(ctx context.Context, f *file) (copies []copyStream, err error) {
	key := l.copiesKey(f)
	for copies = l.copies[key]; len(copies) == 0 || copies[len(copies)-1].batch > 0; {
		c, err := l.fetchCopy(ctx, fmt.Sprint(key, "-", len(copies)))
		if err != nil {
			return nil, err
		}
		copies = append(copies, c)
	}
	l.copies[key] = copies
	return copies, nil
}

// remember keeps copiesLike up to date after a batch.
func (l *loader) remember(f *file, stored copyStream) {
	copies := l.copies[l.copiesKey(f)]
	copies[slices.IndexFunc(copies, func(c copyStream) bool { return c.name == stored.name })] = stored
}

// past compares a file, record by record, with what earlier loads have stored.
type past struct {
	// copies are from copiesLike. named is that of the file's path, and may be among them.
	copies []copyStream
	named  copyStream
	// paths has the nameStreams, first the one with no owner. path is the latest of their states.
	paths []nameStream
	path  nameState

	chain  *chain
	ending map[int64][]*copyStream
	// match has the longest prefix of the file, or is nil. continued is set if its last record has become longer.
	match     *copyStream
	continued bool
	// grownLine is the number of that record's last line then, if the line itself has become longer, or else 0.
	grownLine int64
	// sample is of this file, and found has those of the path's sample that it has too.
	sample sample
	found  map[uint64]bool
	// undigested counts the records that a load stored which left no prefix.
	undigested int64
}

func (l *loader) fetchPast(ctx context.Context, f *file) (p *past, err error) {
	p = &past{chain: l.newChain(), ending: map[int64][]*copyStream{}, found: map[uint64]bool{}}
	if p.copies, err = l.copiesLike(ctx, f); err != nil {
		return nil, err
	}
	if p.copies = slices.Clone(p.copies); !f.spooled {
		if err := l.fetchPath(ctx, f, p); err != nil {
			return nil, err
		}
	}
	for i, c := range p.copies {
		if c.isUsed() {
			p.ending[c.state.Records] = append(p.ending[c.state.Records], &p.copies[i])
		}
	}
	// A file whose only record was unfinished now starts otherwise.
	if p.named.state.Records == 1 {
		p.ending[1] = append(p.ending[1], &p.named)
	}
	return p, nil
}

func (l *loader) fetchPath(ctx context.Context, f *file, p *past) error {
	path, err := filepath.Abs(f.path)
	if err != nil {
		return err
	}
	for _, owner := range slices.Compact([]string{"", f.firstSource}) {
		s := nameStream{name: l.streamFor(f, owner, "path", path)}
		if s.batch, err = l.fetchState(ctx, s.name, &s.state); err != nil {
			return err
		}
		p.paths = append(p.paths, s)
		if s.batch > 0 && s.state.Turn >= p.path.Turn {
			p.path = s.state
		}
	}
	if p.path.Copy != "" {
		p.named, err = l.fetchCopy(ctx, p.path.Copy)
	}
	return err
}

// pathName is "" for a pipe.
func (p *past) pathName() string {
	if len(p.paths) == 0 {
		return ""
	}
	return p.paths[0].name
}

// add takes in the file's next record.
func (p *past) add(r *trace) {
	p.chain.add(r)
	p.sample.add(r.hash, r.telling)
	if _, found := slices.BinarySearch(p.path.Sample.Hashes, r.hash); found {
		p.found[r.hash] = true
	}
	if len(p.ending) == 0 {
		return
	}
	for _, c := range p.ending[p.chain.Records] {
		if c.state.Digest == p.chain.Digest {
			p.match, p.continued, p.grownLine = c, false, 0
			return
		}
		if p.chain.continues(c.state.prefix, r.raw) {
			p.match, p.continued, p.grownLine = c, true, 0
			if !p.chain.byText || r.raw[c.state.LastBytes] != '\n' {
				p.grownLine = r.line + int64(bytes.Count(r.raw[:c.state.LastBytes], []byte("\n")))
			}
		}
	}
}

const overlapAdvice = "The table has no key, so rows would be stored twice. Drop the table and load the file again, " +
	"or load a file with only the new rows, or give --again to add every row"

// checkChanged refuses a file that has rows from the last load of its path, other than as its start.
func (p *past) checkChanged() error {
	if p.match == nil && p.named.isUsed() && p.path.Sample.shows(len(p.found)) {
		return errors.New("it has changed since it was loaded, other than by growing, and still has rows from then.\n" +
			overlapAdvice)
	}
	return nil
}

// hasHalfRow reports whether an earlier load stored a row of what was only the start of a line.
func (p *past) hasHalfRow() bool { return p.grownLine > 0 && p.match.state.OpenRow != "" }

// checkHalfRow refuses to store a whole line beside its first half, which only a key could replace.
func (p *past) checkHalfRow() error {
	if p.hasHalfRow() {
		return fmt.Errorf(halfRow+", and a table with no key cannot replace that row.\n"+
			"Drop the table and load the file again. Or, to keep the half row too, "+
			"load a file with only the lines from %[1]d on", p.grownLine)
	}
	return nil
}

const halfRow = "line %d was stored before it was finished"

// checkShorter refuses an older copy of a file, of which it cannot be proved that every row is stored.
func (p *past) checkShorter() error {
	if p.match == nil &&
		slices.ContainsFunc(p.copies, func(c copyStream) bool { return p.chain.seemsStartOf(c.state.prefix) }) {
		return errors.New("its rows are the start of a longer file that was loaded.\n" + overlapAdvice)
	}
	return nil
}

// plan is how a file is to be sent.
type plan struct {
	stream copyStream
	// stored is how many of its records are stored already. If storedBytes is not 0, that much of the next one is too.
	stored      int64
	storedBytes int
	// replay is set if a table lacks what follows from the stored records.
	replay bool
}

func (l *loader) plan(p *past) plan {
	own := func(c *copyStream) int {
		return slices.IndexFunc(p.copies, func(other copyStream) bool { return c != nil && other.name == c.name })
	}
	unused := slices.IndexFunc(p.copies, func(c copyStream) bool { return !c.isUsed() })
	keyed, to := l.tables[0].Keyed(), plan{stream: p.copies[unused], stored: p.undigested}
	named := own(&p.named)
	if i := own(p.match); i >= 0 {
		to.stream = p.copies[i]
	} else if named >= 0 && keyed {
		to.stream = p.copies[named] // or each version of the file would leave a stream behind
	}
	if l.Again || p.match == nil {
		return to
	}
	// Another version of the file has been loaded since, and may have replaced these rows.
	if keyed && p.match.state.Path == p.pathName() && p.named.isUsed() && p.named.name != p.match.name {
		return to
	}
	to.replay = !slices.Equal(p.match.state.Tables, l.tableIDs())
	if to.stored = p.match.state.Records; p.continued {
		to.stored, to.storedBytes = to.stored-1, p.match.state.LastBytes
	}
	return to
}

package load

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/format"
)

// The server remembers two things of each file, each as the _state of a stream.
//
// A copyStream carries the rows of one file, and says which prefix of it is stored. It is found by the file's first
// record, so under any name. Files that start alike have one each, numbered from 0. Its batch numbers keep two
// loads from both storing what follows that prefix.
//
// A nameStream says which file a path had last. Only by that can a file that was edited be told from a new one.

const stateVersion = 1

// versioned is what every state starts with.
type versioned struct {
	Version int `json:"version"`
}

type copyStream struct {
	name  string
	batch int64
	state copyState
}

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
	// Tables are those that have what follows from the prefix. The jobs of HTCondor can be dropped while the events stay.
	Tables []int64 `json:"tables"`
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
}

// streamFor names a stream. Other tables, options and dialects have other rows, and so other streams.
func (l *loader) streamFor(f *file, parts ...any) string {
	described := fmt.Appendf(nil, "%d %v %q %q %v", l.tables[0].ID, l.Dialect, l.Source, l.Settings(f.name), parts)
	return fmt.Sprintf("load-%.16x", sha256.Sum256(described))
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

// copiesLike returns the streams of the files that start as f does, and last one that is unused.
func (l *loader) copiesLike(ctx context.Context, f *file) (copies []copyStream, err error) {
	key := l.streamFor(f, f.first)
	for copies = l.copies[key]; len(copies) == 0 || copies[len(copies)-1].batch > 0; {
		c := copyStream{name: fmt.Sprint(key, "-", len(copies))}
		if c.batch, err = l.fetchState(ctx, c.name, &c.state); err != nil {
			return nil, err
		}
		copies = append(copies, c)
	}
	l.copies[key] = copies
	return copies, nil
}

// remember keeps copiesLike up to date after a batch.
func (l *loader) remember(f *file, stored copyStream) {
	copies := l.copies[l.streamFor(f, f.first)]
	copies[slices.IndexFunc(copies, func(c copyStream) bool { return c.name == stored.name })] = stored
}

// past compares a file, record by record, with what earlier loads have stored.
type past struct {
	// copies are from copiesLike. named is that of the file's path, and may be among them.
	copies []copyStream
	named  copyStream
	path   nameStream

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
		p.ending[c.state.Records] = append(p.ending[c.state.Records], &p.copies[i])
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
	p.path.name = l.streamFor(f, "path", path)
	if p.path.batch, err = l.fetchState(ctx, p.path.name, &p.path.state); err != nil || p.path.batch == 0 {
		return err
	}
	p.named.name = p.path.state.Copy
	p.named.batch, err = l.fetchState(ctx, p.named.name, &p.named.state)
	return err
}

// add takes in the file's next record. telling is as in a sample.
func (p *past) add(r *format.Record, telling bool) {
	hash := p.chain.add(r)
	p.sample.add(hash, telling)
	if _, found := slices.BinarySearch(p.path.state.Sample.Hashes, hash); found {
		p.found[hash] = true
	}
	for _, c := range p.ending[p.chain.Records] {
		if c.state.Digest == p.chain.Digest {
			p.match, p.continued, p.grownLine = c, false, 0
			return
		}
		if p.chain.continues(c.state.prefix, r) {
			p.match, p.continued, p.grownLine = c, true, 0
			if !p.chain.byText || r.Raw[c.state.LastBytes] != '\n' {
				p.grownLine = r.Line + int64(bytes.Count(r.Raw[:c.state.LastBytes], []byte("\n")))
			}
		}
	}
}

const overlapAdvice = "The table has no key, so rows would be stored twice. Drop the table and load the file again, " +
	"or load a file with only the new rows, or give --again to add every row"

// checkChanged refuses a file that has rows from the last load of its path, other than as its start.
func (p *past) checkChanged() error {
	if p.match == nil && p.named.batch > 0 && p.path.state.Sample.shows(len(p.found)) {
		return errors.New("it has changed since it was loaded, other than by growing, and still has rows from then.\n" + overlapAdvice)
	}
	return nil
}

// hasHalfRow reports whether an earlier load stored a row of what was only the start of a line.
func (p *past) hasHalfRow() bool { return p.grownLine > 0 && p.match.state.OpenRow != "" }

// checkHalfRow refuses to store a whole line beside its first half, which only a key could replace.
func (p *past) checkHalfRow() error {
	if p.hasHalfRow() {
		return fmt.Errorf(halfRow+", and a table with no key cannot replace that row.\n"+
			"Drop the table and load the file again. Or, to keep the half row too, load a file with only the lines from %[1]d on", p.grownLine)
	}
	return nil
}

const halfRow = "line %d was stored before it was finished"

// checkShorter refuses an older copy of a file, of which it cannot be proved that every row is stored.
func (p *past) checkShorter() error {
	if p.match == nil && slices.ContainsFunc(p.copies, func(c copyStream) bool { return p.chain.seemsStartOf(c.state.prefix) }) {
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
	keyed, to := l.tables[0].Keyed(), plan{stream: p.copies[len(p.copies)-1], stored: p.undigested}
	if i := own(p.match); i >= 0 {
		to.stream = p.copies[i]
	} else if i := own(&p.named); i >= 0 && keyed {
		to.stream = p.copies[i] // or each version of the file would leave a stream behind
	}
	if l.Again || p.match == nil {
		return to
	}
	// Another version of the file has been loaded since, and may have replaced these rows.
	if keyed && p.match.state.Path == p.path.name && p.named.batch > 0 && p.named.name != p.match.name {
		return to
	}
	to.replay = !slices.Equal(p.match.state.Tables, l.tableIDs())
	if to.stored = p.match.state.Records; p.continued {
		to.stored, to.storedBytes = to.stored-1, p.match.state.LastBytes
	}
	return to
}

package spool

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/journal"
	"github.com/hitherto-db/hitherto/internal/agent/scan"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// A checkpoint is plain JSON up to plainBytes, for people to read. maxStateBytes is the server's limit.
	plainBytes    = 8 << 10
	maxStateBytes = 1 << 20
	packedPrefix  = "gzip:"
)

// Checkpoint is all that it takes to go on after a batch. The server stores it with the rows, as the stream's _state.
type Checkpoint struct {
	// Version is 0 if there is no checkpoint.
	Version int `json:"hitherto_agent"`
	// Batch is the one that it came with.
	Batch  ID     `json:"batch"`
	Writer Writer `json:"writer"`
	// Took lists the last batches of the agents from which the stream was taken over. So each can tell what was stored.
	Took []ID `json:"took,omitempty"`
	// Tables has all that the stream has ever filled, by folded name, since the server waits for it in each.
	Tables map[string][]Producer `json:"tables,omitempty"`
	// Kept has the central streams that are named after a former name of the machine, by table.
	Kept map[string]string `json:"kept,omitempty"`
	// Siblings has the priorities of the other streams that the agent has had, in that for the normal one.
	Siblings []client.Priority `json:"siblings,omitempty"`
	// Tails also keeps those that have left the configuration, which may come back.
	Tails []Tail `json:"tails,omitempty"`
	// Scans has what each scan knows of its file systems, by its input's key.
	Scans map[string]scan.Mounts `json:"scans,omitempty"`
	// Cursors has the last entry that was read of each journal, likewise.
	Cursors map[string]journal.Cursor `json:"cursors,omitempty"`
	Carryover
}

// Writer is an agent, as far as another of the same name has to know it.
type Writer struct {
	Host string `json:"host"`
	// Machine is the digest of its machine's ID. Unlike Host, that stays the same for a container that is made anew.
	Machine string `json:"machine,omitempty"`
	// Place is the same for agents that read the same files. Boot tells apart two copies of one machine.
	Place    string        `json:"place"`
	Boot     string        `json:"boot,omitempty"`
	Interval time.Duration `json:"interval_ns"`
	Once     bool          `json:"once,omitempty"`
}

// Producer is an input that has filled one of a stream's tables.
type Producer struct {
	// Input is its key, and File is as in its configuration. Place is the writer's.
	Input string `json:"input"`
	File  string `json:"file,omitempty"`
	Place string `json:"place,omitempty"`
	// The watermark is that of its last run which knew of another.
	Watermark
}

// IsAmong reports whether it is one of some inputs.
func (p Producer) IsAmong(inputs []*config.Input) bool {
	return slices.ContainsFunc(inputs, func(in *config.Input) bool { return in.Key() == p.Input })
}

// Watermark is how far some inputs of one table have read.
type Watermark struct {
	// Through is how far all of them have, or the zero time.
	Through time.Time `json:"through,omitzero"`
	// Lateness is the most that one has configured. Learned is set if one has left it to the server.
	Lateness time.Duration `json:"lateness_ns,omitempty"`
	Learned  bool          `json:"learned,omitempty"`
	// Filled has the tables, all of one name, that scans and commands have made equal to what they saw.
	// It says nothing of another.
	Filled []schema.TableID `json:"filled,omitempty"`
}

// Tail has the positions of a tail input.
type Tail struct {
	Glob  string `json:"glob"`
	Table string `json:"table"`
	tail.State
}

// IsOf reports whether they are an input's.
func (t Tail) IsOf(in *config.Input) bool {
	return in.Kind == config.Tail && t.Glob == strings.ToValidUTF8(in.Target(), "\ufffd") && t.Table == in.Table()
}

// Carryover is what the rows that a stream has stored mean for those that follow. It is known only
// once they are converted, so it is never in the spool: the sender adds it to each upload's checkpoint.
type Carryover struct {
	// Hosts has the latest times in a central stream's rows, read by HostsRead, for which it has yet to vouch.
	Hosts      map[string]time.Time `json:"hosts,omitempty"`
	HostsRead  time.Time            `json:"hosts_read,omitzero"`
	NewerHosts map[string]time.Time `json:"newer_hosts,omitempty"`
	LastTimes  LastTimes            `json:"last_times,omitempty"`
}

// AddTo returns a _state that also has o. If that fails or does not fit, it is only the next run that lacks it.
func (o Carryover) AddTo(state string) string {
	if state == "" || len(o.Hosts)+len(o.LastTimes) == 0 {
		return state
	}
	c, err := DecodeCheckpoint(state)
	if err != nil {
		return state
	}
	c.Carryover = o
	longer, _ := c.Encode()
	return cmp.Or(longer, state)
}

// LastTimes has, by table and file name, the last time that was read, while that is near a change of the clocks.
// It shows which of a repeated hour the next line means, even if that is in the next file of the name.
type LastTimes map[string]map[string]time.Time

// With returns t after a piece that has ended at a time, which is near such a change or not.
func (t LastTimes) With(table, file string, last time.Time, near bool) LastTimes {
	_, had := t[table][file]
	if !had && !near {
		return t
	}
	next, files := copyOf(t), copyOf(t[table])
	if next[table], files[file] = files, last; !near {
		delete(files, file)
	}
	if len(files) == 0 {
		delete(next, table)
	}
	return next
}

// copyOf is maps.Clone, but never nil.
func copyOf[V any](m map[string]V) map[string]V { return maps.Collect(maps.All(m)) }

// clone returns a copy whose maps and lists can be edited. The positions within a Tail can only be replaced.
func (c Checkpoint) clone() Checkpoint {
	c.Tables, c.Kept, c.Scans, c.Tails = copyOf(c.Tables), copyOf(c.Kept), copyOf(c.Scans), slices.Clone(c.Tails)
	c.Cursors = copyOf(c.Cursors)
	for table, producers := range c.Tables {
		c.Tables[table] = slices.Clone(producers)
	}
	return c
}

// Positions returns how far a tail has got.
func (c *Checkpoint) Positions(in *config.Input) tail.State {
	if i := slices.IndexFunc(c.Tails, func(t Tail) bool { return t.IsOf(in) }); i >= 0 {
		return c.Tails[i].State
	}
	return tail.State{}
}

// SetPositions replaces them.
func (c *Checkpoint) SetPositions(in *config.Input, state tail.State) {
	c.Tails = slices.DeleteFunc(c.Tails, func(t Tail) bool { return t.IsOf(in) })
	c.Tails = append(c.Tails, Tail{strings.ToValidUTF8(in.Target(), "\ufffd"), in.Table(), state})
}

// ErrTooManyFiles is for a checkpoint that the server would not take.
var ErrTooManyFiles = fmt.Errorf("the positions take more than the %d MiB that a stream can store; follow fewer files",
	maxStateBytes>>20)

// Encode returns c as a _state.
func (c *Checkpoint) Encode() (string, error) {
	c.Version = version
	text, err := json.Marshal(c)
	if err != nil || len(text) <= plainBytes {
		return string(text), err
	}
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level exists
	_, _ = w.Write(text)                                 // a buffer takes all
	_ = w.Close()
	state := packedPrefix + base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(state) > maxStateBytes {
		return "", ErrTooManyFiles
	}
	return state, nil
}

// DecodeCheckpoint returns the zero one for an empty state.
func DecodeCheckpoint(state string) (c Checkpoint, err error) {
	if state == "" {
		return c, nil
	}
	var r io.Reader = strings.NewReader(state)
	if packed, ok := strings.CutPrefix(state, packedPrefix); ok {
		r, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, 64*maxStateBytes)).Decode(&c)
	}
	switch {
	case c.Version > version:
		return c, laterFormat("its positions have", c.Version)
	case err != nil, c.Version <= 0, slices.ContainsFunc(c.Tails, Tail.Impossible):
		return c, errors.New("its state was not written by an agent; give this agent another source name")
	}
	return c, nil
}

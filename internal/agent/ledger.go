package agent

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
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/agent/scan"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	ledgerVersion = 1
	// A ledger is plain JSON up to plainLedgerBytes, for people to read. maxLedgerBytes is the server's limit.
	plainLedgerBytes = 8 << 10
	maxLedgerBytes   = 1 << 20
	packedPrefix     = "gzip:"
	maxTakeovers     = 16
)

// ledger is a stream's _state.
type ledger struct {
	Version int `json:"hitherto_agent"`
	// Batch is the one that it came with.
	Batch  spool.ID `json:"batch"`
	Writer writer   `json:"writer"`
	// Took lists the last batches of other agents from which this stream was taken over. So each can tell what of its own was stored.
	Took []spool.ID `json:"took,omitempty"`
	// Tables has all that the stream has ever fed, since the server waits for it in each.
	Tables feeders `json:"tables,omitempty"`
	// Kept has the central streams that are named after a former name of the machine, by table.
	Kept map[string]string `json:"kept,omitempty"`
	// Tails also keeps those that have left the configuration, which may come back.
	Tails []tailLedger `json:"tails,omitempty"`
	// Scans has what each scan knows of its file systems, by the digest of its input's key.
	Scans map[string]scan.Mounts `json:"scans,omitempty"`
	sequel
}

// writer is an agent, as far as another of the same name has to know it.
type writer struct {
	Host string `json:"host"`
	// Machine is the digest of its machine's ID. Unlike the host name, that stays the same for a container that is made anew.
	Machine string `json:"machine,omitempty"`
	// Place is the same for agents that read the same files. Boot tells apart two copies of one machine.
	Place    string        `json:"place"`
	Boot     string        `json:"boot,omitempty"`
	Interval time.Duration `json:"interval_ns"`
	Once     bool          `json:"once,omitempty"`
}

type tailLedger struct {
	Glob  string `json:"glob"`
	Table string `json:"table"`
	tail.State
}

func (t tailLedger) isOf(in *input) bool {
	return in.kind == tailKind && t.Glob == strings.ToValidUTF8(in.target(), "\ufffd") && t.Table == schema.Fold(in.table())
}

func (t tailLedger) key() string { return inputKey(tailKind, t.Glob, t.Table) }

func digest(parts ...string) string {
	return fmt.Sprintf("%016x", xxhash.Sum64String(strings.Join(parts, "\x00")))
}

func (s *stream) identify() writer {
	read := func(path string) string {
		text, _ := os.ReadFile(path) // other systems have only the host name to go by
		return string(text)
	}
	host, _ := os.Hostname()
	machine := cmp.Or(s.MachineID, read("/etc/machine-id"))
	place := []string{host, machine}
	for _, in := range s.inputs {
		place = append(place, in.key())
	}
	slices.Sort(place[2:])
	return writer{
		Host: host, Machine: digest(machine), Place: digest(place...), Boot: digest(read("/proc/sys/kernel/random/boot_id")),
		Interval: s.interval, Once: s.Once,
	}
}

// positions returns how far a tail has got.
func (l *ledger) positions(in *input) tail.State {
	if i := slices.IndexFunc(l.Tails, func(t tailLedger) bool { return t.isOf(in) }); i >= 0 {
		return l.Tails[i].State
	}
	return tail.State{}
}

// resume sets where the rules of a table's tails start. They take the files that they share with tails that are gone.
func (l *ledger) resume(tails []*input, rules []tail.Rule) {
	var read []*input
	for i, in := range tails {
		if !rules[i].Foreign {
			rules[i].From, read = l.positions(in), append(read, in)
		}
	}
	var kept []tailLedger
	for _, t := range l.Tails {
		if t.Table == schema.Fold(tails[0].table()) && !slices.ContainsFunc(read, t.isOf) {
			if t.State = tail.Take(rules, t.State); len(t.Files) == 0 {
				continue
			}
		}
		kept = append(kept, t)
	}
	l.Tails = kept
	for i, in := range tails {
		if !rules[i].Foreign {
			l.setPositions(in, rules[i].From)
		}
	}
}

func (l *ledger) setPositions(in *input, state tail.State) {
	entry := tailLedger{strings.ToValidUTF8(in.target(), "\ufffd"), schema.Fold(in.table()), state}
	l.Tails = append(slices.DeleteFunc(slices.Clone(l.Tails), func(t tailLedger) bool { return t.isOf(in) }), entry)
}

func (l *ledger) setMounts(in *input, mounts scan.Mounts) {
	scans := map[string]scan.Mounts{}
	maps.Copy(scans, l.Scans)
	scans[digest(in.key())] = mounts
	l.Scans = scans
}

var errTooManyFiles = fmt.Errorf("the positions take more than the %d MiB that a stream can store; follow fewer files", maxLedgerBytes>>20)

func (l *ledger) encode() (string, error) {
	l.Version = ledgerVersion
	text, err := json.Marshal(l)
	if err != nil || len(text) <= plainLedgerBytes {
		return string(text), err
	}
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level exists
	_, err = w.Write(text)
	state := ""
	if err = cmp.Or(err, w.Close()); err == nil {
		state = packedPrefix + base64.StdEncoding.EncodeToString(packed.Bytes())
	}
	if len(state) > maxLedgerBytes {
		return "", errTooManyFiles
	}
	return state, err
}

// decodeLedger returns the zero ledger for an empty state.
func decodeLedger(state string) (l ledger, err error) {
	if state == "" {
		return l, nil
	}
	var r io.Reader = strings.NewReader(state)
	if packed, ok := strings.CutPrefix(state, packedPrefix); ok {
		r, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, 64*maxLedgerBytes)).Decode(&l)
	}
	switch {
	case l.Version > ledgerVersion:
		return l, fmt.Errorf("its positions have format %d, from a later release; this one reads format %d", l.Version, ledgerVersion)
	case err != nil, l.Version == 0:
		return l, errors.New("its state was not written by an agent; give this agent another source name")
	}
	return l, nil
}

package sender

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/convert"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// packBytes is the size from which a part is worth compressing.
const packBytes = 1 << 10

// upload is one that is ready to go: a spooled batch as rows, or a heartbeat.
type upload struct {
	// batch is nil for a heartbeat, and may be a part of a spooled one. input is nil unless its records are the rows.
	batch *spool.Batch
	input *config.Input
	// request has all that stays the same from one try to the next.
	request client.Upload
	// marks were fixed with the rows, and vouches is set if any is in the request.
	marks   []watermark
	vouches bool

	// These hold once the server has it.
	result   convert.Result
	hosts    hostTimes
	counts   ingest.Counts
	handover handover
}

func (u *upload) addPart(table string, body []byte) {
	part := client.Part{Table: table, Format: client.NDJSON, Body: bytes.NewReader(body)}
	u.request.Parts = append(u.request.Parts, part)
}

// prepare makes the next upload.
func (s *sender) prepare(ctx context.Context) (_ *upload, err error) {
	s.stream.watchClash(ctx)
	s.marks.watchOthers(ctx)
	s.parts.Reset()
	u := &upload{result: convert.Result{LastTimes: s.lastTimes}}
	number := s.nextBatch()
	if number == 0 {
		return u, s.seal(ctx, u)
	}
	if u.batch, err = s.spool.ReadInto(number, &s.buf); errors.Is(err, spool.ErrDamaged) {
		return nil, s.stream.takeOver(ctx, err)
	} else if err != nil {
		return nil, err
	}
	if u.batch.Input == nil {
		for at, cause := range u.batch.Pieces {
			tables, err := s.marks.unmendedTables(ctx)
			if err != nil {
				return nil, err
			}
			convert.AddGap(&s.parts, at, s.stream.Source, tables, cause)
		}
		return u, s.seal(ctx, u)
	}
	c, err := s.converterFor(u.batch)
	if err != nil {
		return nil, fatalError{err}
	}
	if u.input = c.Input; s.stream.mayBeStored(u.batch, u.input) {
		return s.gapFor(ctx, u, nil, "possible gap: a batch is kept in this file, since the token cannot ask "+
			"whether it was stored under the machine's former name, "+s.stream.doubted.Source)
	}
	if u.batch, err = s.nextPart(u.batch, u.input); err != nil {
		return nil, err
	}
	if u.result, err = c.Convert(ctx, u.batch, s.lastTimes, &s.parts); err != nil {
		return nil, err
	}
	for _, t := range c.Tables {
		s.marks.definitions[schema.FoldCase(t.Name)] = definition{t, c.Fetched}
	}
	if before := s.marks.filled[u.input]; u.result.Filled != 0 { // for other uploads, only once this one is stored
		s.marks.filled[u.input] = u.result.Filled
		defer func() { s.marks.filled[c.Input] = before }()
	}
	return u, s.seal(ctx, u)
}

// converterFor returns the converter for a batch, by the present settings of its input if that is still there.
func (s *sender) converterFor(b *spool.Batch) (*convert.Converter, error) {
	settings, _ := json.Marshal(b.Input) // strings always can be
	if c := s.converters[string(settings)]; c != nil {
		return c, nil
	}
	in, err := s.env.NewInput(b.Input)
	if err != nil {
		return nil, fmt.Errorf("the input of a spooled batch: %w", err)
	}
	present := s.env.Inputs
	isSame := func(now *config.Input) bool { return now.Key() == in.Key() && now.Central() == in.Central() }
	if i := slices.IndexFunc(present, isSame); i >= 0 {
		in = present[i]
	}
	// The batches of an earlier configuration may change the same rows, so what another knows of those is then void.
	maps.DeleteFunc(s.converters, func(_ string, other *convert.Converter) bool {
		together := other.Input != in && slices.Contains(present, in) && slices.Contains(present, other.Input)
		return other.Input.Table() == in.Table() && !together
	})
	s.converters[string(settings)] = convert.New(s.env, in, s.spool)
	return s.converters[string(settings)], nil
}

var packer = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, // the options are sound
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	return e
})

// seal gives u the parts that were filled, how far they bring each table, and the checkpoint after them.
func (s *sender) seal(ctx context.Context, u *upload) error {
	for table, body := range s.parts.All() {
		if s.allowed.compress && len(body) >= packBytes {
			body = packer().EncodeAll(body, nil)
		}
		u.addPart(table, body)
	}
	completed, state, hosts := s.last, "", s.hosts
	if b := u.batch; b != nil {
		completed, state = b.ID.Completed(), b.State
		n := len(b.Entries)
		if n > 0 && s.stream.Parent != nil {
			hosts = hosts.with(s.parts.Latest, b.Entries[n-1].Read)
		}
	}
	u.marks, u.counts = s.marks.after(completed), s.parts.Counts
	through := onWallClock(s.hostsThrough(u.marks, u.batch))
	if u.batch == nil && hosts.ready(through) {
		// The server's state still has the hosts that are now vouched for. Left there, they would be so again.
		if last, err := s.spool.Read(s.last); err == nil {
			state = last.State
		}
	}
	delivered, waiting := hosts.vouch(through)
	// The server learns lateness only from the rows of hosts that the upload speaks of.
	for host := range s.parts.Latest {
		_, spoken := delivered[host]
		if !spoken && s.stream.Parent != nil {
			delivered[host] = time.Time{}
		}
	}
	state, err := s.handOver(u, state)
	if err != nil {
		return err
	}
	u.hosts, u.request.State = waiting, spool.Carryover{
		Hosts: waiting.older.latest, HostsRead: onWallClock(waiting.older.read), NewerHosts: waiting.newer.latest,
		LastTimes: u.result.LastTimes,
	}.AddTo(state)
	return s.marks.vouch(ctx, u, delivered)
}

// hostsThrough returns the instant by which an upload, of a batch or of none, may vouch for other hosts.
// That goes with a checkpoint, which a heartbeat between the parts of a batch does not have.
func (s *sender) hostsThrough(marks []watermark, b *spool.Batch) time.Time {
	if b == nil && s.upto != (spool.Mark{}) {
		return time.Time{}
	}
	return least(marks)
}

// priorityOf goes by the present settings of an upload's input, even if that has moved to another stream.
func (s *sender) priorityOf(u *upload) client.Priority {
	switch {
	case u.input == nil && (u.batch == nil || len(u.batch.Entries) == 0):
		return client.High // so that even a large heartbeat finds room
	case u.input == nil:
		return client.Normal
	}
	i := slices.IndexFunc(s.env.Inputs, func(now *config.Input) bool { return now.Key() == u.input.Key() })
	if i < 0 {
		return u.input.Priority
	}
	return s.env.Inputs[i].Priority
}

func isRemote(server string) bool {
	u, err := url.Parse(server)
	return err != nil || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

func (s *sender) send(ctx context.Context, u *upload) (client.Receipt, error) {
	r := u.request
	r.Source, r.Stream, r.Batch, r.KeepRecency = s.stream.Source, s.stream.inUse(), s.batch+1, true
	r.After = s.seq     // after a restore, the batch numbers may agree by chance
	r.Quarantine = true // a row that no longer fits a table that was just altered must not hold up the rest
	// A scan or a command keeps its table equal to what it finds, whatever the times in that.
	// With a tolerance so does a tail, since the server has not seen the times of the readings that were left out.
	r.Wins = client.LaterUpload
	if u.input != nil && u.input.Kind == config.Tail && !u.input.Rows.DerivesRows() && u.input.Tolerances == nil {
		r.Wins = client.AsInTable
	}
	// A stream that is opened without a word of its tables is taken to fill all.
	if u.batch != nil {
		s.postponed = time.Time{} // unless it is refused again
	}
	problem, interval := s.describe()
	if u.vouches {
		r.Problem, r.Interval = problem, interval
	}
	if r.Priority = s.priorityOf(u); u.input != nil {
		defer s.keepContact(ctx)()
	}
	receipt, err := s.env.Client.Upload(ctx, r)
	if err == nil && receipt.Seq == 0 {
		return receipt, fmt.Errorf("%s answered, but not as a Hitherto server does", s.env.Server)
	}
	if err == nil && !receipt.Duplicate {
		s.sentAt, s.vouched, s.problem = time.Now(), u.marks, problem
	}
	return receipt, err
}

package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// packBytes is the size from which a part is worth compressing.
const packBytes = 1 << 10

// parcel is an upload that is ready to go: a spooled batch as rows, or a heartbeat.
type parcel struct {
	// batch is nil for a heartbeat, and may be a part of a spooled one. input is nil if it is from none.
	batch *spool.Batch
	input *input
	parts []part
	// state is "" if the server is to keep the one that it has.
	state     string
	lastTimes lastTimes
	// claims were fixed with the parts, and vouches is set if any is among those. tableIDs are the tables that both are meant for.
	claims   []claim
	vouches  bool
	tableIDs []int64
	// stored is to be called once the server has it.
	stored func()
	// standIn is set if it only tells of a batch that was refused.
	standIn bool
}

type part struct {
	table string
	body  []byte
}

// pack makes the next upload.
func (s *sender) pack(ctx context.Context) (*parcel, error) {
	s.rivalry.watch(ctx, s.stream)
	s.watchOthers(ctx)
	p := &parcel{stored: func() {}, lastTimes: s.lastTimes}
	number, _, _ := s.queue.Waiting()
	if number == 0 {
		s.parts.Reset()
		return p, s.wrap(ctx, p)
	}
	var err error
	if p.batch, err = s.queue.Read(number, &s.buf); errors.Is(err, spool.ErrDamaged) {
		return nil, s.takeOver(ctx, err)
	} else if err != nil {
		return nil, err
	}
	if s.parts.Reset(); p.batch.Input == nil {
		for at, cause := range p.batch.Pieces {
			tables, err := s.unmendedTables(ctx)
			if err != nil {
				return nil, err
			}
			addGap(&s.parts, at, s.source, tables, cause)
		}
		return p, s.wrap(ctx, p)
	}
	c, err := s.converterFor(p.batch)
	if err != nil {
		return nil, fatalError{err}
	}
	p.input, c.before = c.input, s.lastTimes
	if doubt := s.doubt(p.batch, c.input); doubt != nil {
		return s.standIn(ctx, p, fmt.Sprint("possible gap: a batch is kept in this file, since ", doubt), func() {})
	}
	if p.batch, err = s.nextPart(p.batch, c.input); err != nil {
		return nil, err
	}
	if p.stored, err = c.convert(ctx, p.batch, &s.parts); err != nil {
		return nil, err
	}
	p.lastTimes = c.after
	for _, t := range c.tables {
		s.definitions[schema.Fold(t.Name)] = definition{t, c.fetched}
	}
	if c.vanishes() && p.batch.ID.Upto == (spool.Mark{}) {
		s.filled[c.input] = c.tables[0].ID
	}
	return p, s.wrap(ctx, p)
}

var packer = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // the options are sound
	return e
})

// wrap gives p the parts that were filled, and says how far they bring each table.
func (s *sender) wrap(ctx context.Context, p *parcel) error {
	if p.batch != nil {
		p.state = p.batch.State
	}
	for table, body := range s.parts.All() {
		if s.allowed.compress && len(body) >= packBytes {
			body = packer().EncodeAll(body, nil)
		}
		p.parts = append(p.parts, part{table, body})
	}
	hosts, err := s.vouch(ctx, p)
	if err != nil {
		return err
	}
	p.state = sequel{hosts.older.latest, onWallClock(hosts.older.read), hosts.newer.latest, p.lastTimes}.addTo(p.state)
	counts, converted := s.parts.Counts, p.stored
	p.stored = func() {
		converted()
		s.hosts, s.lastTimes = hosts, p.lastTimes
		s.count(counts)
	}
	return nil
}

// completedBy returns the newest batch that is all on the server once p is.
func (s *sender) completedBy(p *parcel) spool.Number {
	if p.batch == nil {
		return s.last
	}
	return p.batch.ID.Completed()
}

func isRemote(server string) bool {
	u, err := url.Parse(server)
	return err != nil || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

// totals counts what the server has taken.
type totals struct {
	ingest.Counts
	warned, warnedOfBytes time.Time
	// setAside counts the batches that were kept in asideDir.
	setAside int
}

const mendedWarning = "bytes that are not valid text are stored as U+FFFD; set the input's encoding"

func (s *sender) count(c ingest.Counts) {
	t := &s.totals
	if t.Add(c); c.Rejected > 0 && time.Since(t.warned) > time.Minute {
		t.warned = time.Now()
		s.Log.Warn("some records were rejected; see hitherto.rejects", "so_far", t.Rejected)
	}
	if c.Mended > 0 && time.Since(t.warnedOfBytes) > time.Minute {
		t.warnedOfBytes = time.Now()
		s.Log.Warn(mendedWarning, "lines_so_far", t.Mended)
	}
}

// describe returns the problem and the interval for an upload.
func (s *sender) describe() (problem string, interval time.Duration) {
	problems, interval := s.status()
	problems = append(problems, s.awaited()...)
	if rival := s.rivalry.problem(s.interval); rival != "" {
		problems = append(problems, rival)
	}
	if s.source == "" {
		if own := sumUp(problems); s.failures == 0 && s.trouble.Swap(own) != own {
			s.parent.nudge()
		}
		return "", max(interval, centralInterval)
	}
	for _, c := range s.centrals {
		if trouble, _ := c.trouble.Load().(string); trouble != "" {
			problems = append(problems, trouble)
		}
	}
	return sumUp(problems), interval
}

func (s *sender) upload(ctx context.Context, p *parcel) (client.Receipt, error) {
	// A row that the server turns away, because its table has just been altered, must not hold up the rest.
	u := client.Upload{
		Source: s.source, Stream: s.rivalry.Stream, Batch: s.batch + 1, State: p.state,
		Quarantine: true, KeepRecency: true, TableIDs: p.tableIDs,
	}
	u.After = s.seq // after a restore, the batch numbers may agree by chance
	// A stream that is opened without a word of its tables is taken to feed all.
	problem, interval := s.describe()
	if p.vouches {
		u.Problem, u.Interval = problem, interval
	}
	for _, part := range p.parts {
		u.Parts = append(u.Parts, client.Part{Table: part.table, Format: client.NDJSON, Body: bytes.NewReader(part.body)})
	}
	receipt, err := s.client.Upload(ctx, u)
	if err == nil && receipt.Seq == 0 {
		return receipt, fmt.Errorf("%s answered, but not as a Hitherto server does", s.server)
	}
	if err == nil && !receipt.Duplicate {
		s.sentAt, s.vouched, s.problem = time.Now(), p.claims, problem
	}
	return receipt, err
}

package pgwire

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// session is one client's. Only interrupt is called from other goroutines.
type session struct {
	*conn
	server *server
	life   context.Context
	id     uint32
	secret [4]byte

	// told is what the settings were when the client was last told of changes.
	settings, told settings
	codec          *pgvalue.Codec
	// zone is the setting that the codec's comes from.
	zone string

	tx           *transaction
	statements   preparedSet
	portals      map[string]*portal
	translations *simplelru.LRU[translationKey, *dialect.Translation]
	// portalBytes is the size of the portals, and kept what the server counts for them and the statements.
	portalBytes, kept int
	// skipping is set from an error in the extended protocol to the next Sync.
	skipping bool
	// seen is the latest upload that the session has read or written.
	seen   schema.Seq
	report *report.Report
	found  past

	running struct {
		sync.Mutex
		// active is set from a message to the next ReadyForQuery.
		// A cancel that comes between two pieces of that work is pending.
		active, pending bool
		cancel          context.CancelCauseFunc
	}
}

func (s *server) run(life context.Context, c *conn, parameters map[string]string) (err error) {
	session := &session{
		conn: c, server: s, life: life, codec: pgvalue.NewCodec(),
		portals: map[string]*portal{},
	}
	// it has room
	session.translations, _ = simplelru.NewLRU[translationKey, *dialect.Translation](maxTranslations, nil)
	if session.settings, err = startSettings(parameters); err != nil {
		return describe(err, "")
	}
	leave, err := s.admit(session)
	if err != nil {
		return err
	}
	defer leave()
	session.begin()
	defer func() {
		session.closePortals(anyPortal)
		session.tellKept(0)
		session.tx.Close()
	}()
	c.send(&pgproto3.AuthenticationOk{}, &pgproto3.BackendKeyData{ProcessID: session.id, SecretKey: session.secret[:]})
	session.ready()
	for err == nil {
		err = session.next()
	}
	return err
}

// next deals with one message. An error ends the session.
func (s *session) next() error {
	if err := s.flushIfFull(time.Time{}); err != nil {
		return err
	}
	if arrived, err := s.await(s.expire()); !arrived {
		return err
	}
	s.setActive(true)
	s.found = past{}
	kind, size, err := s.header()
	switch {
	case err != nil:
		return err
	case kind == 'X' || s.pass.Life.Err() != nil || s.server.isStopping() && kind != 'S':
		return io.EOF
	case strings.IndexByte("QPBDECSHdcf", kind) < 0:
		return errorf(protocolViolation, "messages of the kind %q are not served", kind)
	// What is left of a COPY that failed is dropped.
	case s.skipping && kind != 'S', kind == 'd', kind == 'c', kind == 'f':
		_, err := s.in.Discard(size)
		return err
	case size > maxMessageBytes:
		s.fail(errorf(limitExceeded, "a statement with its parameters holds at most %d MiB; COPY takes more",
			maxMessageBytes>>20), "")
		if kind == 'Q' {
			s.sync()
		} else {
			s.skipping = true
		}
		_, err := s.in.Discard(size)
		return err
	}
	body, err := s.body(size)
	switch {
	case err != nil:
		return err
	case kind == 'Q':
		s.simpleQuery(strings.TrimSuffix(string(body), "\x00"))
		s.sync()
	case kind == 'S':
		s.skipping = false
		s.sync()
	case kind == 'H':
		return s.flush()
	default:
		if sql, err := s.extended(kind, body); err != nil {
			s.fail(err, sql)
			s.skipping = true
		}
	}
	return s.broken
}

func (s *session) simpleQuery(text string) {
	s.statements.remove("")
	statements := sqltext.Statements(text)
	if len(statements) == 0 {
		s.send(&pgproto3.EmptyQueryResponse{})
	}
	for i, sql := range statements {
		if err := s.simpleStatement(sql, i == len(statements)-1); err != nil {
			s.fail(err, sql)
			return
		}
	}
}

func (s *session) simpleStatement(sql string, last bool) error {
	statement, err := s.prepare(sql, nil)
	if err != nil {
		return err
	}
	p := &portal{statement: statement}
	s.setPortal("", p)
	defer s.setPortal("", nil)
	if err := s.open(p); err != nil {
		return err
	}
	if p.columns != nil {
		s.send(rowDescription(p.columns, nil))
	}
	return s.execute(p, 0, last)
}

// sync ends any transaction that BEGIN did not start.
func (s *session) sync() {
	if !s.tx.explicit {
		if err := s.end(!s.tx.failed); err != nil {
			s.fail(err, "")
			s.tx.failed = false
		}
	}
	s.ready()
}

var reportedSettings = slices.DeleteFunc(slices.Sorted(maps.Keys(knownSettings)), func(name string) bool {
	return !knownSettings[name].reported
})

func (s *session) ready() {
	for i := 0; i < len(reportedSettings) && s.told.options != s.settings.options; i++ {
		name := reportedSettings[i]
		if s.told.options == nil || s.told.get(name) != s.settings.get(name) {
			s.send(&pgproto3.ParameterStatus{Name: knownSettings[name].name, Value: s.settings.get(name)})
		}
	}
	s.told = s.settings
	s.tellKept(s.statements.size + s.portalBytes)
	s.setActive(false)
	s.send(&pgproto3.ReadyForQuery{TxStatus: s.tx.status()})
	_ = s.flush() // next finds the connection broken
}

// fail tells the client of an error, and fails the transaction.
func (s *session) fail(err error, sql string) {
	e := describe(err, sql)
	if e.state == internalError && s.broken == nil && !errors.Is(err, context.Canceled) {
		s.server.Log.Error("statement failed", "error", err)
	}
	s.tx.failed = true
	s.send(e.response("ERROR"))
	_ = s.flush() // next finds the connection broken
}

// notify sends a NOTICE, or with another state than successful a WARNING.
func (s *session) notify(state state, message string) {
	severity, quieter := "WARNING", []string{"error"}
	if state == successful {
		severity, quieter = "NOTICE", []string{"error", "warning"}
	}
	if !slices.Contains(quieter, schema.FoldCase(s.settings.get("client_min_messages"))) {
		s.send((*pgproto3.NoticeResponse)((&pgError{state: state, message: message}).response(severity)))
	}
	if state != successful {
		_ = s.flush() // next finds the connection broken
	}
}

// busy has cancel called if the client asks for that before done is called, or with watch if it leaves.
func (s *session) busy(cancel context.CancelCauseFunc, watch bool) (done func()) {
	set := func(cancel context.CancelCauseFunc) {
		s.running.Lock()
		defer s.running.Unlock()
		s.running.cancel = cancel
		if cancel != nil && s.running.pending {
			s.running.pending = false
			cancel(errCancelled)
		}
	}
	set(cancel)
	stop := func() {}
	if watch {
		stop = s.watch(func() {
			if !s.server.isStopping() { // which also ends the input
				cancel(errLeft)
			}
		})
	}
	return func() {
		stop()
		set(nil)
	}
}

func (s *session) setActive(active bool) {
	s.running.Lock()
	defer s.running.Unlock()
	s.running.active, s.running.pending = active, s.running.pending && active
}

func (s *session) interrupt() {
	s.running.Lock()
	defer s.running.Unlock()
	if s.running.cancel != nil {
		s.running.cancel(errCancelled)
	} else {
		s.running.pending = s.running.active
	}
}

// briefly runs work that the client can cancel, and that leaves nothing running.
func (s *session) briefly(watch bool, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(s.life)
	defer cancel(nil)
	defer s.busy(cancel, watch)()
	return work(ctx)
}

// values returns the codec, with the session's present settings.
func (s *session) values() *pgvalue.Codec {
	if name := s.settings.get("timezone"); name != s.zone {
		s.zone = name
		s.codec.Zone, _ = pgfunc.LoadZone(name) // it was checked
	}
	s.codec.ISOIntervals = s.settings.get("intervalstyle") == "iso_8601"
	return s.codec
}

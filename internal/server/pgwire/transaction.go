package pgwire

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

const (
	defaultSnapshotLife = 30 * time.Minute
	maxSavepoints       = 10_000
)

// transaction is the one that a session is always in. Unless it is explicit, it ends with the client's Query or Sync.
type transaction struct {
	*db.Transaction
	explicit, failed bool
	// read is set once a query has read a stored table.
	read bool
	// began is zero unless it is explicit.
	began time.Time
	// before is what a rollback returns to.
	before     settings
	savepoints []savepoint
	// snapshotSince is zero until a snapshot is seen to be kept.
	snapshotSince time.Time
}

type savepoint struct {
	name     string
	settings settings
	writes   int
}

func (s *session) begin() {
	if len(s.settings.local) > 0 {
		s.settings.keep(true, noName)
	}
	s.tx = &transaction{Transaction: s.server.db.Begin(s.pass.Grant), before: s.settings}
}

func (tx *transaction) status() byte {
	switch {
	case !tx.explicit:
		return 'I'
	case tx.failed:
		return 'E'
	}
	return 'T'
}

func (tx *transaction) admits(command pgsql.Command) error {
	switch command.(type) {
	case nil, pgsql.End, pgsql.RollbackTo:
	default:
		if tx.failed {
			return errFailed
		}
	}
	return nil
}

func (tx *transaction) snapshotEnd(life time.Duration) time.Time {
	if tx.snapshotSince.IsZero() {
		tx.snapshotSince = time.Now()
	}
	return tx.snapshotSince.Add(cmp.Or(life, defaultSnapshotLife))
}

func (s *session) keepSnapshot() {
	s.tx.KeepSnapshot(s.tx.explicit && !strings.HasPrefix(s.settings.get("transaction_isolation"), "read "))
}

func (s *session) checkWritable() error {
	switch {
	case s.settings.get("transaction_read_only") == "on":
		return errorf(readOnlyTransaction, "the transaction is read-only")
	case s.tx.explicit && s.settings.get("transaction_isolation") == "serializable":
		return errorf(notSupported,
			"a SERIALIZABLE transaction can only read: of two that write a key, the later simply wins")
	}
	return nil
}

// commitSoFar makes the writes durable, and goes on as if in the same transaction.
func (s *session) commitSoFar() error {
	if s.tx.Writes() == 0 {
		return nil
	}
	return s.briefly(true, func(ctx context.Context) error {
		if timeout := s.settings.options.timeout; timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, timeout,
				errorf(cancelled, "the commit was cancelled at the statement's timeout"))
			defer cancel()
		}
		receipt, err := s.tx.Commit(ctx)
		s.tx.Close()
		s.tx.Transaction = s.server.db.Begin(s.pass.Grant)
		s.noteCommit(receipt)
		return err
	})
}

func (s *session) noteCommit(receipt db.Receipt) {
	if s.seen = max(s.seen, receipt.Seq); receipt.Late > 0 {
		s.notify(successful, terminal.Late(receipt.Late))
	}
	if receipt.Superseded > 0 {
		s.notify(successful, terminal.Superseded(receipt.Superseded))
	}
}

// end begins the next transaction, even if the commit fails.
func (s *session) end(commit bool) (err error) {
	s.closePortals(func(p *portal) bool { return p.heldFrom == nil })
	if commit {
		err = s.commitSoFar()
	}
	if !commit || err != nil {
		s.closePortals(func(p *portal) bool { return p.heldFrom == s.tx })
		s.settings = s.tx.before
	}
	s.tx.Close()
	s.begin()
	return err
}

// control runs a command about the transaction.
func (s *session) control(command pgsql.Command) (tag string, err error) {
	tx := s.tx
	switch c := command.(type) {
	case pgsql.Begin:
		if tx.explicit {
			s.notify(activeTransaction, "There is a transaction already.")
		}
		tx.explicit, tx.began = true, cmp.Or(tx.began, time.Now())
		return "BEGIN", s.setModes(c.Modes, "")
	case pgsql.SetModes:
		if c.Session {
			return "SET", s.setModes(c.Modes, "default_")
		}
		return "SET", s.setModes(c.Modes, "")
	case pgsql.End:
		if !tx.explicit {
			s.notify(noTransaction, "There is no transaction.")
		}
		if c.Commit && !tx.failed {
			return "COMMIT", s.end(true)
		}
		return "ROLLBACK", s.end(false)
	}
	if !tx.explicit {
		return "", errorf(noTransaction, "a savepoint needs a transaction")
	}
	switch c := command.(type) {
	case pgsql.Savepoint:
		if len(tx.savepoints) == maxSavepoints {
			return "", errorf(limitExceeded, "a transaction has at most %d savepoints", maxSavepoints)
		}
		tx.savepoints = append(tx.savepoints, savepoint{c.Name, s.settings, tx.Writes()})
		return "SAVEPOINT", nil
	case pgsql.Release:
		i, err := tx.find(c.Name)
		if err == nil {
			tx.savepoints = tx.savepoints[:i]
		}
		return "RELEASE", err
	case pgsql.RollbackTo:
		i, err := tx.find(c.Name)
		if err == nil && tx.savepoints[i].writes != tx.Writes() {
			err = errorf(notSupported, "a savepoint cannot undo writes; roll back the whole transaction")
		}
		if err == nil {
			s.settings, tx.savepoints, tx.failed = tx.savepoints[i].settings, tx.savepoints[:i+1], false
		}
		return "ROLLBACK", err
	}
	return "", fmt.Errorf("no way to run a %T", command)
}

func (tx *transaction) find(name string) (int, error) {
	for i, point := range slices.Backward(tx.savepoints) {
		if point.name == name {
			return i, nil
		}
	}
	return 0, errorf(noSavepoint, "there is no savepoint %s", refusal.Excerpt(name))
}

func (s *session) setModes(modes pgsql.Modes, prefix string) error {
	for name, value := range map[string]string{
		"transaction_isolation": modes.Isolation, "transaction_read_only": modes.ReadOnly,
	} {
		if value != "" {
			if err := s.set(pgsql.Set{Name: prefix + name, Value: &value}); err != nil {
				return err
			}
		}
	}
	s.keepSnapshot()
	return nil
}

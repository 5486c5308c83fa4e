package pgwire

import (
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
)

// createIndex makes none. Tools send it unasked, and one that is not unique can change no answer.
func (s *session) createIndex(c pgsql.CreateIndex) error {
	if err := s.pass.Need("creating an index", access.Write); err != nil {
		return err
	}
	if err := s.checkWritable(); err != nil {
		return err
	}
	if err := s.briefly(false, s.server.db.CatchUp); err != nil {
		return err
	}
	t := s.tx.Table(c.Table)
	if t == nil {
		return errorf(noTable, "there is no table %s; SHOW TABLES lists them", refusal.Excerpt(c.Table))
	}
	for _, name := range c.Columns {
		if t.Find(name) == schema.None {
			return errorf(noColumn, "table %s has no such column as %s", t.Name, refusal.Excerpt(name))
		}
	}
	s.notify(successful, "No index was made. To speed up filters, give the table a PRIMARY KEY or an order, "+
		"as in ALTER TABLE … SET (order = 'a, b').")
	return nil
}

func (s *session) dropIndex(c pgsql.DropIndex) error {
	if !c.IfExists {
		return errorf(noObject,
			"there is no index %s to drop, since CREATE INDEX makes none; write DROP INDEX IF EXISTS",
			refusal.Excerpt(c.Name))
	}
	s.notify(successful, "No index was dropped, since CREATE INDEX makes none.")
	return nil
}

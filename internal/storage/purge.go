package storage

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// Purge returns once no file has a row that the uploads so far have taken from a table, from the rejects, or with a
// table that was dropped. If the tables are published, it calls republish when they are folded.
func (s *Store) Purge(ctx context.Context, table string, republish func(context.Context) error) error {
	ctx, done := s.replica.closing(ctx)
	defer done()
	p := s.Pipeline()
	if err := p.purge(ctx, table); err != nil {
		return err
	}
	if publisher, ok := s.replica.files.(Publisher); ok {
		published, err := publisher.Published(ctx)
		if published {
			err = republish(ctx)
		}
		if err != nil {
			return err
		}
	}
	// The first round ends the log's last file, and the second takes away the uploads that had come into it meanwhile.
	for range 2 {
		if err := s.sortAll(ctx); err != nil {
			return err
		}
		s.log.Trim()
		if err := s.replica.awaitRemoval(ctx); err != nil {
			return err
		}
		if err := s.log.Wipe(ctx); err != nil {
			return err
		}
	}
	return nil
}

// purge leaves those rows in no file that the manifest lists, and in nothing that was learned or is cached.
func (p *Pipeline) purge(ctx context.Context, table string) error {
	if p.runner.Crew().Workers == 0 {
		return ErrNoWorker
	}
	if err := p.expire(ctx); err != nil {
		return err
	}
	r, tables := p.replica, []*schema.Table{schema.Rejects}
	if t := r.State().Head.Tables.ByName(table); t != nil {
		tables = append(tables, t)
	}
	if err := p.Fold(ctx, tables); err != nil {
		return err
	}
	for _, t := range tables {
		if err := p.Advance(ctx, schedule.PurgeOnce(t.ID)); err != nil {
			return err
		}
	}
	for _, key := range r.lasts.Keys() {
		r.lasts.Remove(key)
	}
	p.forgetTables(tables)
	return nil
}

// sortAll sorts every upload that the log has written.
func (s *Store) sortAll(ctx context.Context) error {
	if err := s.AwaitCommits(ctx); err != nil {
		return err
	}
	return s.Pipeline().Advance(ctx, schedule.Flush(manifest.Sorted, s.Head().Seq))
}

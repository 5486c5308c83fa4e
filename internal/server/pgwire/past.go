package pgwire

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/storage"
)

// past is what hitherto.as_of stands for during one message, in which a time ago must not move.
type past struct {
	setting string
	asOf    *storage.AsOf
	// moment is nil if there is none. A query then says why.
	moment *storage.Moment
}

// past returns the zero value unless that is set. A statement is translated by the tables and the clock of then.
func (s *session) past() past {
	if s.settings.options.request.AsOf == nil {
		return past{}
	}
	if setting := s.settings.get("hitherto.as_of"); setting != s.found.setting {
		request, _, _ := s.settings.request(s.server.db.Now) // they were checked when they were set
		s.found = past{setting: setting, asOf: request.AsOf}
		_ = s.briefly(false, func(ctx context.Context) error {
			m, err := s.server.db.For(s.pass.Grant).Find(ctx, *request.AsOf)
			if err == nil {
				s.found.moment = &m
			}
			return err
		})
	}
	return s.found
}

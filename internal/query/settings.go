package query

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

// Settings are a query's options as a user gives them, in any protocol. A text is "" if it was not given.
type Settings struct {
	MaxStaleness, TargetLatency, Timeout, WaitThrough string
	TimeZone, Priority, AsOf                          string
	Progressive, WaitFinal, AllowIncomplete           bool
	After                                             schema.Seq
	Report                                            report.Options
	Engine                                            Engine
}

// Request checks the settings, and returns a request that lacks only its SQL.
func (s Settings) Request(now time.Time) (r Request, timeout time.Duration, err error) {
	r = Request{
		TimeZone: s.TimeZone, Engine: s.Engine, After: s.After, Report: s.Report, AllowIncomplete: s.AllowIncomplete,
		Wait: Wait{WaitFinal: s.WaitFinal},
	}
	bad := func(format string, args ...any) (Request, time.Duration, error) {
		return r, 0, refusal.Errorf(refusal.BadRequest, format, args...)
	}
	if r.Priority, err = pace.ParsePriority(s.Priority); err != nil {
		return bad("priority: %w", err)
	}
	switch mode, outliers := s.Report.Mode, s.Report.Outliers; {
	case !slices.Contains([]report.Mode{"", report.Joint, report.Single, report.All, report.Off}, mode):
		return bad("report: %s is not joint, single, all or off", refusal.Excerpt(string(mode)))
	case outliers != "" && outliers != recency.Robust && outliers != recency.ZScore:
		return bad("outliers: %s is not robust or zscore", refusal.Excerpt(string(outliers)))
	case s.Engine != "" && s.Engine != LocalEngine && s.Engine != Trino:
		return bad("engine: %s is not local or trino", refusal.Excerpt(string(s.Engine)))
	case s.Engine == Trino && (s.Progressive || s.TargetLatency != ""):
		return bad("engine: trino has neither progressive answers nor a target latency")
	case s.Report.List < -1:
		return bad("list: give a number of sources, or -1 for all")
	case s.After < 0:
		return bad("after: a seq cannot be negative")
	case s.Engine == Trino && s.AsOf != "":
		return bad("engine: trino reads only the present; leave out as_of or the engine")
	case s.WaitThrough != "" || s.AsOf != "":
		if err := s.readInstants(&r, now); err != nil {
			return bad("%w", err)
		}
	}
	if s.Progressive && r.AsOf == nil {
		r.Progress = First
	}
	if s.Progressive || s.TargetLatency != "" {
		r.MaxStaleness = AnyStaleness
	}
	for _, d := range []struct {
		name, text string
		to         *time.Duration
	}{
		{"target_latency", s.TargetLatency, &r.TargetLatency}, {"max_staleness", s.MaxStaleness, &r.MaxStaleness},
		{"timeout", s.Timeout, &timeout},
	} {
		if d.text == "" {
			continue
		}
		if *d.to, err = duration.Parse(d.text); err != nil {
			return bad("%s: %w", d.name, err)
		}
	}
	if s.TargetLatency != "" && r.TargetLatency == 0 {
		return bad("target_latency: it must be above 0")
	}
	return r, timeout, nil
}

func (s Settings) readInstants(r *Request, now time.Time) error {
	zone, err := pgfunc.LoadZone(cmp.Or(s.TimeZone, "UTC"))
	if err != nil {
		return err
	}
	if s.AsOf != "" {
		if r.AsOf, err = ParseAsOf(s.AsOf, now, schema.ClocksOf(zone)); err != nil {
			return fmt.Errorf("as_of: %w", err)
		}
	}
	if s.WaitThrough != "" {
		r.WaitThrough = new(recency.Instant)
		if *r.WaitThrough, err = recency.ParseInstant(s.WaitThrough, now, schema.ClocksOf(zone)); err != nil {
			return fmt.Errorf("wait_through: %w", err)
		}
	}
	return nil
}

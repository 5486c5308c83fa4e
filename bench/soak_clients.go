package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
)

const (
	soakWatches, soakRules = 100, 20
	// Each upload adds to events, and replaces its source's row in latest.
	// So in any snapshot the first two sums here are the same, from a time that has not expired.
	soakBalance = `SELECT coalesce(sum(batch), 0)::BIGINT,
		(SELECT coalesce(sum(batch) FILTER (time >= $1), 0)::BIGINT FROM latest WHERE %s),
		(SELECT coalesce(sum(batch), 0)::BIGINT FROM latest WHERE %[1]s)
		FROM (SELECT max(batch) AS batch FROM events WHERE time >= $1 AND %[1]s GROUP BY host)`
)

// keepAsking asks for one source's rows, fresh, and now and then for all, stale.
func (f *soakFleet) keepAsking(ctx, loaded context.Context) error {
	for n := 0; bell.Sleep(loaded, max(f.interval/30, 50*time.Millisecond)) == nil; n++ {
		source, from := rand.IntN(len(f.acknowledged)), time.Now().Add(-f.retain/2).Truncate(time.Millisecond)
		q, least := client.Query{
			SQL: fmt.Sprintf(soakBalance, "host = $2"), Params: []any{from, soakHost(source)},
		}, f.acknowledged[source].Load()
		if n%4 == 3 {
			q.SQL, q.Params, q.MaxStaleness, least = fmt.Sprintf(soakBalance, "true"), q.Params[:1], f.interval, 0
		}
		var events, latest, batches int64
		if err := f.ask(ctx, q, &events, &latest, &batches); err != nil {
			return err
		}
		if events != latest || batches < least {
			return fmt.Errorf("%v gave %d, %d and %d, with %d acknowledged", q, events, latest, batches, least)
		}
		f.answers.Add(1)
	}
	return nil
}

// soakWatch returns one of many, and whether its value can only rise.
func (f *soakFleet) soakWatch(n int) (w client.Watch, rises bool) {
	w = client.Watch{
		SQL: "SELECT sum(batch) FROM latest WHERE host LIKE $1", Params: []any{fmt.Sprintf("%%%02d", n)},
		Tolerance: client.Tolerance{Amount: 10},
	}
	switch {
	case n == 0: // This one does not compile, and so is run again and again.
		w.SQL, w.Tolerance = "SELECT median(batch) FROM latest WHERE host LIKE $1", client.Tolerance{}
		w.MaxDelay = f.interval / 30
	case n%10 == 0:
		w.SQL = "SELECT count(*) FROM loki_logs WHERE source LIKE $1 AND time > now() - INTERVAL 30 SECOND"
	}
	return w, n%10 != 0
}

// keepWatching starts anew now and then, as users do.
func (f *soakFleet) keepWatching(ctx, loaded context.Context, n int) error {
	watch, rises := f.soakWatch(n)
	for last := 0.0; loaded.Err() == nil; {
		lasting, stop := context.WithTimeout(loaded, rand.N(8*f.interval))
		var w *client.Watcher
		err := persist(lasting, func() (err error) {
			w, err = f.Watch(lasting, watch)
			return err
		})
		for err == nil {
			var e client.Event
			if e, err = w.Next(); e.Value == nil {
				continue
			}
			var value float64
			err = json.Unmarshal(e.Value.Rows[0][0], &value)
			if rises && value < last {
				err = fmt.Errorf("a watch went from %v back to %v", last, value)
			}
			last = value
			f.values.Add(1)
		}
		if w != nil {
			w.Close()
		}
		ended := lasting.Err() != nil
		if stop(); !ended {
			return err
		}
	}
	return ctx.Err()
}

// addAlerts adds rules that fire and resolve all the time, and others that wait for all sources and never fire.
func (f *soakFleet) addAlerts(ctx context.Context) (err error) {
	const window = " WHERE time >= $from AND time < $to"
	for i := 0; err == nil && i < soakRules; i++ {
		sql := fmt.Sprintf("SELECT host FROM events%s AND host = '%s' AND batch %% 4 = 0", window, soakHost(i))
		if i%4 == 0 {
			sql = fmt.Sprintf("SELECT avg(usage) AS usage FROM cpu%s HAVING avg(usage) > %d", window, 100+i)
		}
		err = f.AddAlert(ctx, client.AlertRule{
			Name: fmt.Sprint("r", i), SQL: sql, Window: f.interval, Every: f.interval, Deadline: 4 * f.interval,
		})
	}
	return err
}

// checkAlerts fails unless each rule of the first kind has fired and resolved.
func (f *soakFleet) checkAlerts(ctx context.Context) error {
	var changes int
	err := f.scan(ctx, "SELECT count(DISTINCT (name, state)) FROM hitherto.alert_history WHERE name = rule", &changes)
	if err == nil && f.pages.Load() == 0 {
		err = errors.New("the receiver got no alert")
	}
	return errors.Join(err, expect(changes, 2*soakRules*3/4))
}

// keepDefining makes tables, each with a new name, fills and reads them, and drops them once they have had some steps.
func (f *soakFleet) keepDefining(ctx, loaded context.Context) error {
	const living = 10
	// The past of the sources is kept for as long as any table's.
	create := "CREATE TABLE IF NOT EXISTS passing_%d (host TEXT PRIMARY KEY) " +
		"WITH (source = 'host', history = " + f.retention() + ")"
	exec := func(format string, n int) error {
		return persist(ctx, func() error { return f.execAll(ctx, fmt.Sprintf(format, n)) })
	}
	for n := 0; bell.Sleep(loaded, max(f.interval/15, 100*time.Millisecond)) == nil; n++ {
		table, rows := fmt.Sprint("passing_", n), []byte("host\n")
		sources := min(100, len(f.acknowledged))
		for i := range sources {
			rows = fmt.Appendln(rows, soakHost((n*sources+i)%len(f.acknowledged)))
		}
		var count int
		err := errors.Join(exec(create, n),
			persist(ctx, func() error { return f.upload(ctx, client.Upload{}, table, rows) }),
			f.ask(ctx, client.Query{SQL: "SELECT count(DISTINCT host) FROM " + table}, &count))
		if err == nil && n >= living {
			err = exec("DROP TABLE IF EXISTS passing_%d", n-living)
			f.dropped.Add(1)
		}
		if err := errors.Join(err, expect(count, sources)); err != nil {
			return err
		}
	}
	return nil
}

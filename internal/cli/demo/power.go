package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

const (
	totalPower     = "SELECT sum(watts) AS watts FROM power"
	powerTolerance = 100
	// readings is how many times each machine's power changes.
	readings = 20
)

func (d *demo) watchPower(ctx context.Context) {
	d.say("\n4. A watch hears only of the changes that matter\n")
	d.say("Each execute machine uploads a made-up power reading %d times, directly. A client wants the total, "+
		"to within %d watts.\n", readings, powerTolerance)
	d.say("$ hitherto watch %q --tolerance %d", totalPower, powerTolerance)
	m := &meter{grid: d.grid}
	m.watched.Watch = client.Watch{SQL: totalPower, Tolerance: client.Tolerance{Amount: powerTolerance}}
	d.do(func() error { return m.run(ctx) })
	d.say("%s%s", m.watched.Rows(), m.watched.Summary())
	d.say("%d updates each changed the total, and took %d pushes. The true total is %d, which is %d away.",
		m.updates, m.pushes, m.total, m.distance())
}

// meter counts at both ends of a watch on the grid's power.
type meter struct {
	*grid
	total, updates int

	watched terminal.Watched
	// held is the total that was pushed last.
	held, pushes int
}

func (m *meter) distance() int { return max(m.total-m.held, m.held-m.total) }

// run returns once all readings are uploaded, and the watch is within its bound of their total.
func (m *meter) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := m.read(ctx, func() int { return 250 + m.random.IntN(200) }); err != nil {
		return err
	}
	watcher, err := m.client.Watch(ctx, m.watched.Watch)
	if err != nil {
		return err
	}
	// Events are taken as they come: a watch skips those that its reader is too slow for,
	// which would flatter the count.
	events := make(chan client.Event, 2*readings*len(m.executors))
	var reader sync.WaitGroup
	defer reader.Wait()
	defer watcher.Close()
	reader.Go(func() {
		defer close(events)
		for e, err := watcher.Next(); err == nil; e, err = watcher.Next() {
			events <- e
		}
	})
	err = m.catchUp(ctx, events)
	m.updates, m.pushes = 0, 0
	for i := 0; err == nil && i < readings; i++ {
		err = m.read(ctx, func() int { return (1 + m.random.IntN(30)) * (2*m.random.IntN(2) - 1) })
	}
	if err != nil {
		return err
	}
	return m.catchUp(ctx, events)
}

// read has each machine's power change, in an upload of its own.
func (m *meter) read(ctx context.Context, change func() int) error {
	for _, executor := range m.executors {
		by := change()
		m.total, m.updates = m.total+by, m.updates+1
		if err := m.changePower(ctx, executor, by); err != nil {
			return err
		}
	}
	return nil
}

func (g *grid) changePower(ctx context.Context, m *machine, by int) error {
	m.watts += by
	return g.upload(ctx, client.Upload{Source: m.name, Through: time.Now(), Tables: []string{"power"}},
		func() client.Part {
			return client.Part{Table: "power", Body: strings.NewReader(fmt.Sprintf(`{"watts": %d}`, m.watts))}
		})
}

// catchUp counts the pushes that have come, and waits for more while the total is out of bounds.
func (m *meter) catchUp(ctx context.Context, events <-chan client.Event) error {
	for len(events) > 0 || m.distance() > powerTolerance {
		e, running := <-events
		if !running {
			return fmt.Errorf("wait for the watch: %w", context.Cause(ctx))
		}
		if m.watched.Note(e, time.Now()); e.Kind == client.EventValue {
			m.pushes++
			if err := json.Unmarshal(e.Value.Rows[0][0], &m.held); err != nil {
				return err
			}
		}
	}
	return nil
}

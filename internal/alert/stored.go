package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	// senderKey is that of the one row of schema.AlertState which is no record.
	senderKey = "sender"
	// While the store takes nothing, so many changes of state wait to be put in the history.
	maxUnsaved = 100_000
)

// sender is the member of a cluster that runs the rules.
type sender struct {
	ID        int64  `json:"id"`
	Name      string `json:"name"`
	Receivers bool   `json:"receivers"`
}

// stored is schema.AlertState as of an upload.
type stored struct {
	records map[string]*record
	sender  sender
	seq     schema.Seq
}

func (rules *Rules) load() (stored, error) {
	rows, seq, err := rules.Store.NamedRows(schema.AlertState)
	s := stored{records: map[string]*record{}, seq: seq}
	for _, row := range rows {
		var target any = &s.sender
		if row.Name() != senderKey {
			s.records[row.Name()] = &record{}
			target = s.records[row.Name()]
		}
		if err := json.Unmarshal(row[1].Bytes, target); err != nil {
			return s, fmt.Errorf("read %s: %w", schema.AlertState.Name, err)
		}
	}
	return s, err
}

func jsonValue(t schema.Type, value any) schema.Value {
	text, _ := json.Marshal(value) // these types cannot fail
	return schema.Value{Type: t, Bytes: text}
}

func stateRow(key string, value any) storage.NamedRow {
	return storage.NamedRow{schema.TextValue(key), jsonValue(schema.Text, value)}
}

func historyRow(r record) []schema.Value {
	var window schema.Value
	if !r.WindowEnd.IsZero() {
		window = schema.TimeValue(r.WindowEnd)
	}
	return []schema.Value{
		schema.TimeValue(cmp.Or(r.EndsAt, r.StartsAt)), schema.TextValue(r.Name()), schema.TextValue(r.Rule),
		schema.TextValue(r.State()), jsonValue(schema.JSON, r.Labels), jsonValue(schema.JSON, r.Annotations), window,
	}
}

// save stores the book's changes and its history, as one upload. Only then do the receivers hear of them.
// They do even if it fails, unless another has become the sender: a full disk is no time to keep quiet.
func (m *Monitor) save(ctx context.Context) error {
	b := m.book
	b.mu.Lock()
	changed, history := b.changed, b.history
	b.changed, b.history = map[string]*record{}, nil
	var put []storage.NamedRow
	var remove []string
	for key, r := range changed {
		if r == nil {
			remove = append(remove, key)
			continue
		}
		// One that was told as firing is left for a later sender, which has receivers.
		if len(m.receivers) == 0 && r.State() == client.Resolved && r.Told != client.Firing {
			r.Told = client.Resolved
		}
		put = append(put, stateRow(key, r))
	}
	b.mu.Unlock()
	if len(changed) == 0 {
		return nil
	}
	logged := map[*schema.Table]*schema.Batch{}
	for i, r := range history {
		if i == 0 {
			logged[schema.AlertHistory] = schema.NewBatch(schema.AlertHistory)
		}
		logged[schema.AlertHistory].Append(historyRow(r), false)
	}
	receipt, err := m.Store.EditAndLog(ctx, schema.AlertState, m.saved, put, remove, logged)
	if errors.Is(err, storage.ErrOvertaken) {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, r := range changed {
		_, again := b.changed[key]
		if r != nil && !again {
			r.fresh = false
		}
	}
	if err != nil {
		maps.Copy(changed, b.changed)
		b.changed, b.history = changed, append(history[max(0, len(history)-maxUnsaved):], b.history...)
		return err
	}
	m.saved = receipt.Seq
	return nil
}

// Describe returns the rules, with what is firing for each, as any member of a cluster knows.
// The last is the built-in one.
func (rules *Rules) Describe() ([]client.AlertRule, error) {
	s, err := rules.load()
	firing := map[string][]client.Alert{}
	for _, r := range s.records {
		if r.State() == client.Firing {
			firing[r.Rule] = append(firing[r.Rule], r.Alert)
		}
	}
	var described []client.AlertRule
	for _, r := range append(slices.Clip(rules.list()), &Rule{AlertRule: silence}) {
		d := r.AlertRule
		d.Firing = slices.DeleteFunc(append([]client.Alert{}, firing[r.Name]...), func(a client.Alert) bool {
			return a.StartsAt.Before(r.Created)
		})
		slices.SortFunc(d.Firing, byStart)
		d.State = stateOf(d.Firing)
		described = append(described, d)
	}
	return described, err
}

func byStart(a, b client.Alert) int {
	return cmp.Or(a.StartsAt.Compare(b.StartsAt), cmp.Compare(fmt.Sprint(a.Labels), fmt.Sprint(b.Labels)))
}

func stateOf(firing []client.Alert) string {
	switch {
	case slices.ContainsFunc(firing, func(a client.Alert) bool { return a.Name() == client.AlertRuleFailed }):
		return "failing"
	case slices.ContainsFunc(firing, func(a client.Alert) bool { return a.Name() != client.AlertIncomplete }):
		return client.Firing
	case len(firing) > 0:
		return "incomplete"
	}
	return "ok"
}

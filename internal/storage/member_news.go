package storage

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// news is what one server knows and the others need: its queries for the scheduler, and from the leader how the steps go.
type news struct {
	Goals  []schedule.Goal
	Models *cost.Book
	// Only the leader has these. Failure is that of its Journal.
	Journal *Journal `json:",omitempty"`
	Failure string   `json:",omitempty"`
}

func (m *member) ownNews() news {
	n, leads := news{Goals: m.learning.ownGoals(m.Now())}, m.leads()
	n.Goals = slices.DeleteFunc(n.Goals, func(g schedule.Goal) bool { return g.Rate == 0 })
	shapes := make([]cost.Shape, len(n.Goals))
	for i, g := range n.Goals {
		if shapes[i] = g.Shape; !g.Automatic {
			n.Goals[i].SQL = "" // all have that
		}
	}
	if n.Models = m.Models().Excerpt(shapes, leads); !leads {
		return n
	}
	n.Journal = new(m.Pipeline().Journal())
	for i := range n.Journal.Running {
		n.Journal.Running[i].Runs = nil
	}
	if failure := n.Journal.Failure; failure != nil {
		n.Failure, n.Journal.Failure = failure.Error(), nil
	}
	return n
}

func (m *member) exchangeNews() error {
	text, err := json.Marshal(m.ownNews())
	if err != nil {
		return err
	}
	others, err := m.catalog.Exchange(m.life, cluster.News{From: m.id(), Text: text})
	if err != nil {
		return err
	}
	var goals []schedule.Goal
	for _, other := range others {
		n := news{Models: &cost.Book{}}
		if json.Unmarshal(other.Text, &n) != nil {
			continue // another release's, on which no answer depends
		}
		for _, g := range n.Goals {
			g.Model = n.Models.Query(g.Shape)
			goals = append(goals, g)
		}
		if n.Journal == nil || other.From != m.standing.Load().Leader {
			continue
		}
		if m.Models().AdoptSteps(n.Models); n.Failure != "" {
			n.Journal.Failure = errors.New(n.Failure)
		}
		m.own.Lock()
		m.own.journal = *n.Journal
		m.own.Unlock()
	}
	m.learning.mu.Lock()
	defer m.learning.mu.Unlock()
	m.learning.heard = goals
	return nil
}

func (m *member) leadersJournal() Journal {
	m.own.Lock()
	defer m.own.Unlock()
	return m.own.journal
}

package cluster

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// news is what one server knows and the others need:
// its queries for the scheduler, and from the leader how the steps go.
type news struct {
	Goals  []schedule.Goal
	Models *cost.Book
	// Only the leader has these. Failure is that of its Journal.
	Journal *storage.Journal `json:",omitempty"`
	Failure string           `json:",omitempty"`
}

func (r *runner) ownNews(s *storage.Store) news {
	n, leads := news{Goals: s.Pipeline().OwnGoals(s.Now())}, r.leads()
	n.Goals = slices.DeleteFunc(n.Goals, func(g schedule.Goal) bool { return g.Rate == 0 })
	shapes := make([]cost.Shape, len(n.Goals))
	for i, g := range n.Goals {
		if shapes[i] = g.Shape; !g.Automatic {
			n.Goals[i].SQL = "" // all have that
		}
	}
	if n.Models = s.Models().Excerpt(shapes, leads); !leads {
		return n
	}
	n.Journal = new(s.Pipeline().Journal())
	for i := range n.Journal.Running {
		n.Journal.Running[i].Runs = nil
	}
	if failure := n.Journal.Failure; failure != nil {
		n.Failure, n.Journal.Failure = failure.Error(), nil
	}
	return n
}

func (r *runner) exchangeNews(s *storage.Store) error {
	text, err := json.Marshal(r.ownNews(s))
	if err != nil {
		return err
	}
	others, err := r.catalog.Exchange(r.replica.Life, catalog.News{From: r.id(), Text: text})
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
		if n.Journal == nil || other.From != r.heard.Load().Leader {
			continue
		}
		if s.Models().AdoptSteps(n.Models); n.Failure != "" {
			n.Journal.Failure = errors.New(n.Failure)
		}
		r.journal.Store(n.Journal)
	}
	s.Pipeline().Hear(goals)
	return nil
}

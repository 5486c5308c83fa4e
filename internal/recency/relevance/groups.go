package relevance

import (
	"bytes"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Groups says who could change each row of a grouping, by the row's label and time.
type Groups struct {
	Stakes []recency.Stake
	Labels recency.Labels
	// Label has the keys whose texts, with sqltree.LabelSeparator between, are a row's label.
	Label []sqltree.Key
	// Time is nil if no key tells which rows a source has passed.
	Time *sqltree.Key
}

// stake is who matters through one step.
type stake struct {
	step
	sources recency.Scope
}

// Group is Analyse for the rows of one SELECT, which has a grouping for each time that the query uses it.
func Group(q sqltree.Query, groupings []sqltree.Grouping, snapshot Snapshot, probes int) (g Groups, err error) {
	a := newAnalysis(q, snapshot, Options{Probes: probes, stakes: true})
	if err := a.addAll(); err != nil {
		return g, err
	}
	// Keys are matched by their places, and a subquery that is planned in two settings may not have the same ones.
	keys := groupings[0].Keys
	if slices.ContainsFunc(groupings, func(other sqltree.Grouping) bool {
		return !slices.EqualFunc(keys, other.Keys, sqltree.Key.Same)
	}) {
		keys = nil
	}
	var floors [][]floor
	for _, grouping := range groupings {
		for _, s := range a.stakes {
			if grouping.Has(s.occurrence) {
				g.Stakes, floors = append(g.Stakes, recency.Stake{Scope: s.sources}), append(floors, nil)
				for i := range keys {
					floors[len(floors)-1] = append(floors[len(floors)-1], s.floors[grouping.Keys[i].Ref])
				}
			}
		}
	}
	if i := bestTime(len(keys), floors); i >= 0 {
		g.Time = &keys[i]
		for k := range g.Stakes {
			g.Stakes[k].Least = floors[k][i]
		}
	}
	for _, places := range a.labelChoices(keys) {
		l := labeller{analysis: newAnalysis(q, snapshot, a.options), places: places}
		g.Labels, err = l.labels(groupings)
		if err != nil || l.fits {
			for _, i := range places {
				g.Label = append(g.Label, keys[i])
			}
			return g, err
		}
	}
	return g, nil
}

// bestTime returns the key for which most stakes have a floor, or -1. Of equals the last is usually the finest.
func bestTime(keys int, floors [][]floor) int {
	best, most := -1, 1
	for i := range keys {
		count := 0
		for _, own := range floors {
			if own[i] != nil {
				count++
			}
		}
		if count >= most {
			best, most = i, count
		}
	}
	return best
}

// labelChoices returns the places of keys that might make a label, the most telling first.
func (a *analysis) labelChoices(keys []sqltree.Key) (choices [][]int) {
	var attributes []int
	var singles [][]int
	for i, k := range keys {
		switch {
		case k.Type != schema.Text && k.Type != schema.BigInt:
		case a.Occurrences[k.Occurrence].Free || a.written(k.Occurrence):
			choices = append(choices, []int{i})
		default:
			attributes, singles = append(attributes, i), append(singles, []int{i})
		}
	}
	if len(attributes) > 1 {
		choices = append(choices, attributes)
	}
	return append(choices, singles...)
}

// labeller finds out whether some keys tell which sources matter to a row: whether in every disjunct the source
// of every occurrence is the key, or is joined to reference tables that have the keys.
type labeller struct {
	*analysis
	places []int
	fits   bool
	// named counts the sources that are the key, and joined has the probes for the others.
	named  int
	joined []probe
}

func (l *labeller) labels(groupings []sqltree.Grouping) (labels recency.Labels, err error) {
	l.fits = true
	for _, grouping := range groupings {
		// A row with NULL for a key has every source, so here an outer join that gives the key is an inner one.
		var keys []schema.Ref
		for _, i := range l.places {
			keys = append(keys, grouping.Keys[i].Ref)
		}
		for _, g := range goalsOf(l.Root, goal{keys: keys}) {
			l.addGoal(g, grouping)
		}
	}
	if l.fits = l.fits && (l.named == 0 || l.joined == nil) && len(l.joined) <= l.options.Probes; !l.fits {
		return labels, nil
	}
	if l.joined == nil {
		return recency.Labels{BySource: true}, nil
	}
	labels.Members = map[string][]string{}
	for i := 0; i < len(l.joined) && err == nil; i++ {
		var params []schema.Value
		sql := l.probeSQL(l.joined[i], schema.Parameters(&params))
		err = l.snapshot.Probe(sql, params, func(pairs [][]byte) bool {
			for _, pair := range pairs {
				name, label, _ := bytes.Cut(pair, []byte(sqltree.LabelSeparator))
				labels.Members[string(label)] = append(labels.Members[string(label)], string(name))
			}
			return true
		})
	}
	for label, names := range labels.Members {
		slices.Sort(names)
		labels.Members[label] = slices.Compact(names)
	}
	return labels, err
}

func (l *labeller) addGoal(g goal, grouping sqltree.Grouping) {
	own := slices.DeleteFunc(slices.Clone(g.own), func(o int) bool { return !l.written(o) || !grouping.Has(o) })
	if len(own) == 0 {
		return
	}
	references := slices.DeleteFunc(slices.Concat(g.given, g.own), func(o int) bool {
		return l.written(o) || l.Occurrences[o].Free
	})
	for _, d := range l.disjuncts(g) {
		for _, occurrence := range own {
			writers := l.writers(d, occurrence)
			if len(g.keys) == 1 && slices.Contains(writers.members, g.keys[0]) {
				l.named++
				continue
			}
			naming, _ := d.probes(references, writers)
			if naming == nil || slices.ContainsFunc(g.keys, func(k schema.Ref) bool { return !naming.reads(k) }) {
				l.fits = false
				return
			}
			naming.labels = g.keys
			if !slices.ContainsFunc(l.joined, func(p probe) bool { return l.probeKey(p) == l.probeKey(*naming) }) {
				l.joined = append(l.joined, *naming)
			}
		}
	}
}

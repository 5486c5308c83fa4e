package main

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"
)

// auditStep is how often each client's value is compared with the truth. It drifts against the uploads' schedule.
const auditStep = 3137 * time.Microsecond

// verdicts is what an audit finds.
type verdicts struct {
	// fidelities has, for each watch, the share of the time in which its client's value was within its bound.
	fidelities []float64
	pushes     int
}

func (v verdicts) fidelity() (mean float64) {
	for _, f := range v.fidelities {
		mean += f / float64(len(v.fidelities))
	}
	return mean
}

// sentRows is all the rows that were sent.
type sentRows struct {
	// uploads are by their seqs, and byTime has the rows of all, each with the place of its upload.
	uploads []*requestUpload
	byTime  []placedRequest
}

type placedRequest struct {
	request
	upload int32
}

// auditPanels checks each push, and finds the fidelity between two times.
func auditPanels(t *webFleet, panels []*panel, from, to time.Time) (v verdicts, _ error) {
	h := &sentRows{uploads: slices.SortedFunc(slices.Values(t.uploads), func(a, b *requestUpload) int {
		return cmp.Compare(a.seq, b.seq)
	})}
	for i, u := range h.uploads {
		for _, row := range u.rows {
			h.byTime = append(h.byTime, placedRequest{row, int32(i)})
		}
	}
	slices.SortFunc(h.byTime, func(a, b placedRequest) int { return cmp.Compare(a.time, b.time) })
	var auditors errgroup.Group
	auditors.SetLimit(runtime.NumCPU())
	v.fidelities = make([]float64, len(panels))
	for i, p := range panels {
		auditors.Go(func() error {
			v.fidelities[i] = h.fidelity(p, from, to)
			return h.check(p)
		})
		for _, value := range p.values {
			if value.arrived.After(from) && value.arrived.Before(to) {
				v.pushes++
			}
		}
	}
	return v, auditors.Wait()
}

// check compares each of a panel's values with the truth at its seq and instant.
func (h *sentRows) check(p *panel) error {
	w := h.newWindow(p, p.values[0].now)
	for i, v := range p.values {
		if v.now.IsZero() {
			continue // only a query that compiles names its instant
		}
		if i > 0 && (v.seq < p.values[i-1].seq || v.now.Before(p.values[i-1].now)) {
			return fmt.Errorf("%s went back, to seq %d at %s", p.watch().SQL, v.seq, v.now)
		}
		w.moveTo(v.now, func(u *requestUpload) bool { return u.seq <= v.seq })
		if want := w.answer(); !within(v.rows, want, 1e-12) {
			return fmt.Errorf("%s: wrong answer at seq %d and %s: got %v, want %v",
				p.watch().SQL, v.seq, v.now, v.rows, want)
		}
	}
	return nil
}

// fidelity takes an upload to count from when it is sent, which is before the server has it.
func (h *sentRows) fidelity(p *panel, from, to time.Time) float64 {
	w, values, good, all := h.newWindow(p, from), p.values, 0.0, 0.0
	for at := from; at.Before(to); at, all = at.Add(auditStep), all+1 {
		for len(values) > 1 && !values[1].arrived.After(at) {
			values = values[1:]
		}
		w.moveTo(at, func(u *requestUpload) bool { return !u.sent.After(at) })
		if within(values[0].rows, w.answer(), panelTolerance/100.0) {
			good++
		}
	}
	return good / all
}

// within reports whether a client has the true rows in their order, and their figures to a share of its own.
func within(held, truth []panelRow, share float64) bool {
	return slices.EqualFunc(held, truth, func(a, b panelRow) bool {
		return a.group == b.group && math.Abs(a.figure-b.figure) <= share*math.Abs(a.figure)
	})
}

// groupTotals are integers, so that rows can be taken out.
type groupTotals struct {
	count, failed, took int64
	most                int32
	// peaks has the rows that are, or may yet be, the slowest. Their times ascend, and their tooks descend.
	peaks []request
}

// window is a panel's true groups.
type window struct {
	*sentRows
	*panel
	groups [max(trafficHosts, trafficPaths)]groupTotals
	// It has the rows of so many uploads that are after a time. So many of byTime are not after it.
	taken, passed int
	after         int64
	rows          []panelRow
}

func (h *sentRows) newWindow(p *panel, now time.Time) *window {
	w := &window{sentRows: h, panel: p, after: now.Add(-p.span).UnixMicro()}
	w.passed = sort.Search(len(h.byTime), func(i int) bool { return h.byTime[i].time > w.after })
	return w
}

// moveTo goes on to an instant, and takes the uploads while they count.
func (w *window) moveTo(now time.Time, counts func(*requestUpload) bool) {
	for w.after = now.Add(-w.span).UnixMicro(); w.byTime[w.passed].time <= w.after; w.passed++ {
		if row := w.byTime[w.passed]; int(row.upload) < w.taken {
			w.add(row.request, -1)
		}
	}
	for ; w.taken < len(w.uploads) && counts(w.uploads[w.taken]); w.taken++ {
		for _, row := range w.uploads[w.taken].rows {
			if row.time > w.after {
				w.add(row, 1)
			}
		}
	}
}

func (w *window) add(row request, sign int64) {
	g := &w.groups[row.host]
	if w.byPath {
		g = &w.groups[row.path]
	}
	if int(row.took) <= w.least {
		return
	}
	g.count, g.took = g.count+sign, g.took+sign*int64(row.took)
	if row.status >= 500 {
		g.failed += sign
	}
	if w.figure.sql != "max(took)" {
		return
	}
	later := len(g.peaks)
	for later > 0 && g.peaks[later-1].time >= row.time && sign > 0 {
		later--
	}
	if sign > 0 && (later == len(g.peaks) || g.peaks[later].took < row.took) {
		first := later
		for first > 0 && g.peaks[first-1].took <= row.took {
			first--
		}
		g.peaks = slices.Replace(g.peaks, first, later, row)
	}
	for len(g.peaks) > 0 && g.peaks[0].time <= w.after {
		g.peaks = g.peaks[1:]
	}
	if len(g.peaks) > 0 {
		g.most = g.peaks[0].took
	}
}

// answer is valid until the next.
func (w *window) answer() []panelRow {
	before := func(a, b panelRow) bool {
		return a.figure > b.figure || a.figure == b.figure && fmt.Sprint(a.group) < fmt.Sprint(b.group)
	}
	w.rows = w.rows[:0]
	for group := range w.groups {
		g := &w.groups[group]
		if g.count <= int64(w.few) {
			continue
		}
		row, place := panelRow{group, w.figure.of(g)}, len(w.rows)
		for place > 0 && before(row, w.rows[place-1]) {
			place--
		}
		if place < w.limit {
			w.rows = slices.Insert(w.rows[:min(len(w.rows), w.limit-1)], place, row)
		}
	}
	return w.rows
}

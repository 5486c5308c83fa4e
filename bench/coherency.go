package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// benchCoherency counts the messages of simulated relays and clients, which
// decide by the same code as the real ones. Nothing is timed, so one run is enough.
func benchCoherency(ctx context.Context, s setup) error {
	markets, err := realMarkets(s)
	if errors.Is(err, os.ErrNotExist) {
		fmt.Printf("skipping real prices: there are none in %s\n", ticksDir)
	} else if err != nil {
		return err
	}
	markets = append(markets,
		randomWalks(s, "walks, rho 0", 0, false),
		randomWalks(s, "walks, rho 0.7", 0.7, false),
		randomWalks(s, "walks, rho ±0.7", 0.7, true))
	for _, table := range []func(context.Context, setup, []market) error{
		sumsTable, portfolioTable, treeTable, fidelityTable,
	} {
		if err := table(ctx, s, markets); err != nil {
			return err
		}
	}
	return nil
}

// Each figure for queries adds up so many of them, each with its own relays.
const queriesPerFigure = 40

func sumsTable(ctx context.Context, s setup, markets []market) error {
	table := "prices\titems\trelays\tper item\tplanned\tratio\tmedian query\tworst\tparts\t\n"
	for _, m := range markets {
		for _, c := range []struct {
			items int
			holdings
		}{
			{3, usualHoldings}, {10, usualHoldings}, {m.stocks(), usualHoldings}, {10, sparseHoldings},
			{10, tightHoldings},
		} {
			if m.stocks() < 10 && c.items != m.stocks() {
				continue
			}
			var perItem, planned, parts int
			var ratios []float64
			queries := s.scaled(queriesPerFigure)
			for query := range queries {
				r := rand.New(rand.NewPCG(s.seed, uint64(query)))
				cell, err := portfolioCell(r, m, c.items, false)
				if err != nil {
					return err
				}
				a, b := &watcher{policy: (*watcher).perItem}, &watcher{policy: (*watcher).planned}
				if err := newExchange(r, m, cell, c.holdings).run(ctx, a, b); err != nil {
					return fmt.Errorf("%s, query %d: %w", m.name, query, err)
				}
				perItem, planned, parts = perItem+a.messages(), planned+b.messages(), parts+len(b.plan.Parts)
				ratios = append(ratios, quotient(b.messages(), a.messages()))
			}
			slices.Sort(ratios)
			table += fmt.Sprintf("%s\t%d\t%s\t%d\t%d\t%.3f\t%.3f\t%.3f\t%.1f\t\n",
				m.name, c.items, c.name, perItem, planned, quotient(planned, perItem), ratios[queries/2],
				ratios[queries-1], quotient(parts, queries))
		}
	}
	return printCells("messages to the client of a weighted sum, at 5 times the least bound that 8 relays can give",
		table)
}

func portfolioTable(ctx context.Context, s setup, markets []market) error {
	table := "prices\titems\tsingle: refreshes\tticks with any\tdual: " +
		"refreshes\tplans\trefreshes ratio\tplans per refresh\tper tick with any\tall messages ratio\t\n"
	for _, m := range markets {
		stocks := min(10, m.stocks())
		var single, dual traffic
		for query := range s.scaled(queriesPerFigure) {
			r := rand.New(rand.NewPCG(s.seed, uint64(query)))
			cell, err := portfolioCell(r, m, stocks, true)
			if err != nil {
				return err
			}
			a, b := &watcher{policy: (*watcher).recomputing}, &watcher{policy: (*watcher).planned}
			if err := newExchange(r, m, cell, usualHoldings).run(ctx, a, b); err != nil {
				return fmt.Errorf("%s, query %d: %w", m.name, query, err)
			}
			single.add(a.traffic)
			dual.add(b.traffic)
		}
		table += fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%d\t%.3f\t%.4f\t%.4f\t%.3f\t\n", m.name, stocks+2,
			single.refreshes, single.busyTicks, dual.refreshes, dual.plans, quotient(dual.refreshes, single.refreshes),
			quotient(dual.plans, single.refreshes), quotient(dual.plans, single.busyTicks),
			quotient(dual.messages(), single.messages()))
	}
	return printCells("the global portfolio: dual bounds, against single ones that are recomputed on every refresh",
		table)
}

// portfolioCell returns the worth of some stocks, in positions that differ up
// to tenfold. In a global one, each is multiplied by an exchange rate.
func portfolioCell(r *rand.Rand, m market, stocks int, global bool) (coherency.Cell, error) {
	var terms []coherency.Polynomial
	for i, stock := range r.Perm(m.stocks())[:stocks] {
		term := coherency.Variable(coherency.Item(stock)).Scale(logUniform(r, 1e5, 1e6) / m.prices[stock][0])
		if global {
			var err error
			if term, err = coherency.Mul(term, coherency.Variable(coherency.Item(m.stocks()+i%2))); err != nil {
				return coherency.Cell{}, err
			}
		}
		terms = append(terms, term)
	}
	sum, err := coherency.Add(terms...)
	return coherency.Cell{Polynomial: sum}, err
}

func treeTable(ctx context.Context, s setup, markets []market) error {
	table := fmt.Sprintf(
		"prices\ttolerances\tdirect\tserver in a tree\twith standbys\tall nodes\tstandbys add, k=%v\tk=%v\tdepth\t\n",
		coherency.StandbyFactor, coherency.StandbyFactor+1)
	for _, m := range markets[:len(markets)-2] { // a tree has one item, so correlation does not matter
		for _, spread := range spreads {
			direct, err1 := disseminate(ctx, s, m, topology{spread: spread, fanout: treeRelays})
			tree, err2 := disseminate(ctx, s, m, topology{spread: spread, fanout: 4})
			backed, err3 := disseminate(ctx, s, m, topology{
				spread: spread, fanout: 4, standbys: coherency.StandbyFactor,
			})
			looser, err4 := disseminate(ctx, s, m, topology{
				spread: spread, fanout: 4, standbys: coherency.StandbyFactor + 1,
			})
			if err := errors.Join(err1, err2, err3, err4); err != nil {
				return err
			}
			if direct.outside+tree.outside+backed.outside+looser.outside > 0 {
				return fmt.Errorf("%s, %s: a copy left its tolerance, with no delay or failure", m.name, spread.name)
			}
			table += fmt.Sprintf("%s\t%s\t%d\t%.3f\t%.3f\t%.2f\t%.0f%%\t%.0f%%\t%d\t\n",
				m.name, spread.name, direct.fromServer,
				quotient(tree.fromServer, direct.fromServer), quotient(backed.fromServer, direct.fromServer),
				quotient(tree.sent, direct.sent), 100*(quotient(backed.sent, tree.sent)-1),
				100*(quotient(looser.sent, tree.sent)-1), tree.depth)
		}
	}
	return printCells("messages for 100 relays at fan-out 4, as ratios to direct subscription", table)
}

func fidelityTable(ctx context.Context, s setup, markets []market) error {
	table := "prices\tlink delay\ta relay every 10 s\tstandbys\tfidelity\twithin stated bound\tdegraded\tno " +
		"value\tlongest recovery\t\n"
	const near, far = 5 * time.Millisecond, 50 * time.Millisecond
	for _, m := range markets[:len(markets)-2] {
		if m.tick > time.Second {
			continue
		}
		for _, t := range []topology{
			{delay: near, standbys: coherency.StandbyFactor},
			{delay: far, standbys: coherency.StandbyFactor},
			{delay: far, fault: killed},
			{delay: far, fault: killed, standbys: coherency.StandbyFactor},
			{delay: far, fault: silenced},
			{delay: far, fault: silenced, standbys: coherency.StandbyFactor},
		} {
			t.spread, t.fanout = spreads[0], 4
			o, err := disseminate(ctx, s, m, t)
			if err != nil {
				return err
			}
			table += fmt.Sprintf("%s\t%v\t%s\t%t\t%.3f%%\t%.3f%%\t%.3f%%\t%.3f%%\t%v\t\n",
				m.name, t.delay, t.fault, t.standbys > 0,
				100-100*quotient(o.outside, o.observed), 100-100*quotient(o.outsideStated, o.observed),
				100*quotient(o.degraded, o.observed), 100*quotient(o.blank, o.observed),
				o.longestRecovery.Round(time.Millisecond))
		}
	}
	return printCells(
		"shares of the time of 100 relays at fan-out 4; having no value counts against both of the first two", table)
}

func quotient[T int | time.Duration](a, b T) float64 { return float64(a) / float64(b) }

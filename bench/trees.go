package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/jackc/pgx/v5"
)

// tree has its nodes numbered level by level, and each has fanout children until the numbers run out.
type tree struct {
	name          string
	nodes, fanout int
}

func (t tree) appendPath(dst []byte, node int) []byte {
	if node == 0 {
		return append(dst, "/r"...)
	}
	return strconv.AppendInt(append(t.appendPath(dst, (node-1)/t.fanout), "/d"...), int64((node-1)%t.fanout), 10)
}

func (t tree) size(node int) (n int64) {
	for first, last := node, node; first < t.nodes; first, last = first*t.fanout+1, (last+1)*t.fanout {
		n += int64(min(last+1, t.nodes) - first)
	}
	return n
}

// benchTrees loads the nodes of a tree, level by level, and counts subtrees.
func benchTrees(ctx context.Context, s setup, r rivals) error {
	for _, t := range []tree{{"deep", s.scaled(10_000_000), 2}, {"wide", s.scaled(10_000_000), 216}} {
		if err := t.bench(ctx, s, r.server, r.ours, r.peer); err != nil {
			return err
		}
	}
	return nil
}

func (t tree) bench(ctx context.Context, s setup, h *server, ours *pgx.Conn, peer *postgres) error {
	var csv pieces
	for node := range t.nodes {
		csv.add(func(b []byte) []byte { return fmt.Appendf(t.appendPath(b, node), ",%d\n", mix(uint64(node))%(1<<20)) })
	}
	const create = "DROP TABLE IF EXISTS nodes; CREATE TABLE nodes (path TEXT PRIMARY KEY, bytes BIGINT)"
	var loads []*contender
	if peer != nil {
		loads = append(loads, loader(ctx, "PostgreSQL, COPY", peer.Conn, create,
			func() error { return peer.copyCSV(ctx, "nodes", csv.reader()) }, func() error { return peer.freeze(ctx) }))
	}
	loads = append(loads, loader(ctx, "Hitherto, until folded", ours, create+" WITH (tree = 'path')", func() error {
		return csv.fold(ctx, h, "nodes", "path,bytes")
	}, nil))
	title := fmt.Sprintf("Loading a %s tree of %d nodes", t.name, t.nodes)
	if err := compare(title, max(1, s.runs/2), loads...); err != nil {
		return err
	}
	// The first node whose subtree has at most a two-hundredth of the nodes starts the level that is sampled.
	level := 0
	for t.size(level) > int64(t.nodes/200) && level*t.fanout+1 < t.nodes {
		level = level*t.fanout + 1
	}
	for _, c := range []struct{ first, among, counts int }{{0, 1, 1}, {level, max(1, level*(t.fanout-1)/2), 50}} {
		count := func(name string, conn *pgx.Conn, where string) *contender {
			random := rand.New(rand.NewPCG(s.seed, 0))
			return repeating(name, c.counts, func() error {
				var n int64
				node := c.first + random.IntN(c.among)
				row := conn.QueryRow(ctx, "SELECT count(*) FROM nodes WHERE "+where, string(t.appendPath(nil, node)))
				return errors.Join(row.Scan(&n), expect(n, t.size(node)))
			})
		}
		var counts []*contender
		if peer != nil {
			counts = append(counts,
				count("PostgreSQL", peer.Conn, "path >= $1 AND path < $1 || '0' AND (path = $1 OR path >= $1 || '/')"))
		}
		counts = append(counts, count("Hitherto", ours, "under(path, $1)"))
		title := fmt.Sprintf("Counting %d random subtrees of up to %d nodes; the most is of the first run",
			c.counts, t.size(c.first))
		if err := compare(title, s.runs, counts...); err != nil {
			return err
		}
	}
	return nil
}

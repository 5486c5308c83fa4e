package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// duel is a server and a ClickHouse that are given the same rows, and asked the same questions meanwhile.
type duel struct {
	setup
	server *server
	// peer is nil without peers. Its inserts have a session of their own, so that they run beside its queries.
	peer    *embedded
	inserts session
	// uploading is held while one has rows that the other lacks.
	uploading sync.Mutex
}

func besideClickHouse(work func(context.Context, *duel) error) workload {
	return onServer(func(ctx context.Context, s setup, h *server) (err error) {
		d := &duel{setup: s, server: h}
		if !s.peers {
			return work(ctx, d)
		}
		if d.peer, err = startClickHouse(ctx, s); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.peer.stop()) }()
		if d.inserts, err = d.peer.connect(ctx); err != nil {
			return err
		}
		return errors.Join(work(ctx, d), d.inserts.in.Close())
	})
}

func (d *duel) tellPeer(statements ...string) (err error) {
	if d.peer != nil {
		_, err = d.peer.ask(statements...)
	}
	return err
}

// insert gives ClickHouse rows, by way of a file that is in the kernel's cache.
func (d *duel) insert(table, format string, rows []byte) error {
	if d.peer == nil {
		return nil
	}
	path := d.peer.dir + ".rows"
	if err := os.WriteFile(path, rows, 0o600); err != nil {
		return err
	}
	_, err := d.inserts.ask(fmt.Sprintf("INSERT INTO %s SELECT * FROM file('%s', %s)", table, path, format))
	return err
}

// put gives both the same CSV at the same time.
func (d *duel) put(ctx context.Context, table, header string, rows []byte) error {
	inserted := make(chan error)
	go func() { inserted <- d.insert(table, "CSVWithNames", append([]byte(header+"\n"), rows...)) }()
	return errors.Join(d.server.uploadPatiently(ctx, table, header, rows), <-inserted)
}

// uploadEvery is the pace of the uploads that run while queries are timed.
const uploadEvery = 100 * time.Millisecond

// whileUploading calls upload at a steady pace for as long as work takes.
func (d *duel) whileUploading(upload, work func() error) error {
	ticker := time.NewTicker(uploadEvery)
	defer ticker.Stop()
	done := make(chan error, 1)
	go func() { done <- work() }()
	for began, sent := time.Now(), 1; ; sent++ {
		d.uploading.Lock()
		err := upload()
		d.uploading.Unlock()
		if err != nil {
			return errors.Join(err, <-done)
		}
		select {
		case err := <-done:
			fmt.Printf("While queries ran: %d uploads in %.1f s\n", sent, time.Since(began).Seconds())
			return err
		case <-ticker.C:
		}
	}
}

// settle waits a little for both to finish the compaction that they have chosen to do. It asks for none.
func (d *duel) settle(ctx context.Context) error {
	patience := time.Duration(min(1, d.scale) * float64(15*time.Second))
	for began := time.Now(); time.Since(began) < patience; time.Sleep(100 * time.Millisecond) {
		status, err := d.server.Status(ctx)
		merges := "0"
		if err == nil && d.peer != nil {
			merges, err = d.peer.ask("SELECT count() FROM system.merges")
		}
		if err != nil || len(status.Running)+len(status.Next) == 0 && merges == "0" {
			return err
		}
	}
	return nil
}

// system is somewhere to ask a question.
type system struct {
	name string
	// ask times a query until its answer has arrived. It returns the rows, with commas between their cells.
	ask func(sql string) (rows []string, took time.Duration, err error)
}

// system asks with the defaults: at a staleness of 0, and with a report.
func (h *server) system(ctx context.Context, name string) system {
	var body bytes.Buffer
	return system{name, func(sql string) ([]string, time.Duration, error) {
		took, err := timed(func() error { return h.fetch(ctx, &body, sql) })
		if err != nil {
			return nil, 0, err
		}
		var answer struct {
			Rows   json.RawMessage
			Report *client.Report
		}
		err = json.Unmarshal(body.Bytes(), &answer)
		if err != nil || answer.Report == nil {
			return nil, 0, fmt.Errorf("no whole answer with a report: %s", body.Bytes()[max(0, body.Len()-300):])
		}
		return strings.Split(strings.Trim(string(answer.Rows), "[]"), "],["), took, nil
	}}
}

// andPeer adds ClickHouse, if there is one.
func (d *duel) andPeer(systems ...system) []system {
	if d.peer == nil {
		return systems
	}
	return append(systems, system{"ClickHouse", func(sql string) ([]string, time.Duration, error) {
		began := time.Now()
		answer, err := d.peer.ask(sql + " SETTINGS date_time_output_format = 'iso'")
		took := time.Since(began)
		return strings.Split(answer, "\t"), took, err
	}})
}

// question is a shape of query. Each call of sql draws new values, and words it for each system.
type question struct {
	title string
	sql   func() []string
}

// normalized spells equal answers alike, and sorts their rows.
func normalized(rows []string) []string {
	for i, row := range rows {
		cells := strings.Split(strings.ReplaceAll(row, `"`, ""), ",")
		for j, cell := range cells {
			if cell == `\N` {
				cells[j] = "null"
			} else if strings.Contains(cell, ".") {
				if number, err := strconv.ParseFloat(cell, 64); err == nil {
					cells[j] = strconv.FormatFloat(number, 'f', -1, 64)
				}
			}
		}
		rows[i] = strings.Join(cells, ",")
	}
	slices.Sort(rows)
	return rows
}

// askAll returns each system's time, and how their answers differ if they do.
func askAll(systems []system, sql []string) (times []time.Duration, difference string, err error) {
	var first []string
	for i, s := range systems {
		rows, took, err := s.ask(sql[i])
		if err != nil {
			return nil, "", fmt.Errorf("%s: %s: %w", s.name, sql[i], err)
		}
		times, rows = append(times, took), normalized(rows)
		if i == 0 {
			first = rows
		} else if !slices.Equal(rows, first) {
			difference = cmp.Or(difference, fmt.Sprintf("%s has %d rows, %.300s, and %s has %d, %.300s",
				systems[0].name, len(first), fmt.Sprint(first), s.name, len(rows), fmt.Sprint(rows)))
		}
	}
	return times, difference, nil
}

// ask times one query. An upload between two answers may make them differ, so then it asks again with none.
func (d *duel) ask(systems []system, sql []string) ([]time.Duration, error) {
	times, difference, err := askAll(systems, sql)
	if difference != "" {
		d.uploading.Lock()
		defer d.uploading.Unlock()
		_, difference, err = askAll(systems, sql)
	}
	if difference != "" {
		return nil, fmt.Errorf("wrong answer to %s: %s", sql[0], difference)
	}
	return times, err
}

// medians asks each question so many times while uploads run, and returns its milliseconds on each system.
func (d *duel) medians(runs int, systems []system, questions []question, upload func() error) ([][]float64, error) {
	medians := make([][]float64, len(questions))
	return medians, d.whileUploading(upload, func() error {
		for i, q := range questions {
			contenders := make([]contender, len(systems))
			for run := range runs {
				sql := q.sql()
				if d.keep != "" && run == 0 {
					fmt.Printf("-- %s\n%s;\n", q.title, sql[0])
				}
				times, err := d.ask(systems, sql)
				if err != nil {
					return err
				}
				for j, took := range times {
					contenders[j].times = append(contenders[j].times, took)
				}
			}
			for _, c := range contenders {
				medians[i] = append(medians[i], milliseconds(c.median()))
			}
		}
		return nil
	})
}

// printMedians follows each other system's time with how many times as fast the first is.
func printMedians(title string, systems []system, questions []question, medians [][]float64) error {
	table, mean := "\t"+systems[0].name+" ms\t", "geometric mean\t\t"
	for _, s := range systems[1:] {
		table += s.name + " ms\tour speed\t"
	}
	logs := make([]float64, len(systems)-1)
	for i, q := range questions {
		table += fmt.Sprintf("\n%s\t%.1f\t", q.title, medians[i][0])
		for j, theirs := range medians[i][1:] {
			table += fmt.Sprintf("%.1f\t%.2f\t", theirs, theirs/medians[i][0])
			logs[j] += math.Log(theirs / medians[i][0])
		}
	}
	for _, sum := range logs {
		mean += fmt.Sprintf("\t%.2f\t", math.Exp(sum/float64(len(questions))))
	}
	if len(logs) > 0 {
		table += "\n" + mean
	}
	return printCells(title, table+"\n")
}

// tableBytes returns the size of a table, at all stages.
func (h *server) tableBytes(ctx context.Context, table string) (bytes float64, err error) {
	err = h.scan(ctx, "SELECT sum(bytes)::BIGINT FROM hitherto.storage WHERE table_name = '"+table+"'", &bytes)
	return bytes, err
}

// peerBytes returns the size of a table in ClickHouse, or NaN without one.
func (d *duel) peerBytes(table string) (float64, error) {
	if d.peer == nil {
		return math.NaN(), nil
	}
	answer, err := d.peer.ask("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = '" + table + "'")
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(answer, 64)
}

package load

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// IsDump reports whether a path is a directory that hitherto dump has finished.
func IsDump(path string) bool {
	_, err := os.Stat(filepath.Join(path, client.DumpDefinitions))
	return err == nil
}

// Dump makes the tables and views of one, and loads its rows. Like any load, it resumes if it is run again.
// It moves no recency: the rows are no news, and in a table with no time they would vouch for the present.
func Dump(
	ctx context.Context, c *client.Client, dir string, priority client.Priority, console Console,
) (totals Totals, _ error) {
	script, err := os.ReadFile(filepath.Join(dir, client.DumpDefinitions))
	if err != nil {
		return totals, err
	}
	existing, err := definitions(ctx, c)
	if err != nil {
		return totals, err
	}
	var tables, missing []string
	for _, sql := range sqltext.Statements(string(script)) {
		name, isTable, err := defined(sql)
		if err != nil {
			return totals, fmt.Errorf("%s: %w", client.DumpDefinitions, err)
		}
		if other, taken := existing[schema.FoldCase(name)]; !taken {
			missing = append(missing, sql)
		} else if other != strings.TrimSpace(sql) {
			return totals, fmt.Errorf("%s exists, with another definition than the dump's; drop or rename it",
				refusal.Excerpt(name))
		}
		if isTable {
			tables = append(tables, name)
		}
	}
	for _, sql := range missing {
		if _, err := c.Exec(ctx, sql); err != nil {
			return totals, err
		}
	}
	for _, table := range tables {
		options := Options{Parquet: true, Priority: priority, restoring: true}
		options.Table, options.Times.Zone, options.Times.Now = table, time.UTC, time.Now()
		more, err := Run(ctx, c, []string{filepath.Join(dir, client.DumpFile(table))}, options, console)
		totals.Add(more.Counts)
		totals.Earlier, totals.Late = totals.Earlier+more.Earlier, totals.Late+more.Late
		if totals.Superseded += more.Superseded; err != nil {
			return totals, err
		}
	}
	return totals, nil
}

// defined refuses any statement that a dump does not have, since to load files must not run whatever is in them.
func defined(sql string) (name string, isTable bool, _ error) {
	parsed, err := statement.Parse(sql)
	if err != nil {
		return "", false, err
	}
	switch s := parsed.(type) {
	case statement.Create:
		return s.Table.Name, true, nil
	case statement.CreateView:
		if !s.OrReplace {
			return s.View, false, nil
		}
	}
	return "", false, fmt.Errorf("%s is not CREATE TABLE or CREATE VIEW", refusal.Excerpt(sql))
}

// definitions returns the statements that would make what the server has, by its folded names.
func definitions(ctx context.Context, c *client.Client) (map[string]string, error) {
	rows, err := c.Query(ctx, client.Query{SQL: "SHOW TABLES", Report: "off"})
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := map[string]string{}
	for rows.Next() {
		var name, kind, sql string
		if err := rows.Scan(&name, &kind, &sql); err != nil {
			return nil, err
		}
		if kind == "view" {
			sql = client.View{Name: name, SQL: sql}.Statement()
		}
		all[schema.FoldCase(name)] = strings.TrimSpace(sql)
	}
	_, err = rows.Summary()
	return all, err
}

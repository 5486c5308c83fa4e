package db

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// An entry of hitherto.audit is committed in the upload that makes its change, so neither is ever without the other.

// audit has the upload list an erasure, such as a DELETE from a table, once however often it is told.
// It takes no text of the statement, whose values are what is being erased.
func (u *Upload) audit(action, table string) {
	entry := storage.AuditEntry{Token: u.options.By.Name, Action: action, Name: table}
	if !slices.Contains(u.audited, entry) {
		u.audited = append(u.audited, entry)
	}
}

// definitionEntries lists the upload's definitions. A table that is renamed is listed under the name that it had.
func (u *Upload) definitionEntries() (entries []storage.AuditEntry) {
	for _, d := range u.draft.definitions {
		entry := storage.AuditEntry{Token: u.options.By.Name}
		switch {
		case d.Old == nil:
			entry.Action, entry.Name, entry.Definition = "CREATE TABLE", d.New.Name, d.New.SQL()
		case d.New == nil:
			entry.Action, entry.Name = "DROP TABLE", d.Old.Name
		case d.Empties() && d.New.SQL() == d.Old.SQL():
			entry.Action, entry.Name = "TRUNCATE", d.Old.Name
		default:
			if d.Empties() {
				entries = append(entries, storage.AuditEntry{Token: entry.Token, Action: "TRUNCATE", Name: d.Old.Name})
			}
			entry.Action, entry.Name, entry.Definition = "ALTER TABLE", d.Old.Name, d.New.SQL()
		}
		entries = append(entries, entry)
	}
	return entries
}

// auditEntries lists an edit that is about to put rows in the place of some names.
func (r *registry[T]) auditEntries(by access.Grant, names []string, rows []storage.NamedRow) []storage.AuditEntry {
	var entries []storage.AuditEntry
	add := func(verb, name, definition string) {
		entries = append(entries, storage.AuditEntry{
			Token: by.Name, Action: verb + " " + strings.ToUpper(r.noun), Name: name,
			Definition: definition,
		})
	}
	for _, name := range names {
		for _, old := range r.entries(name) {
			i := slices.IndexFunc(rows, func(row storage.NamedRow) bool { return row.Name() == old.row.Name() })
			if i < 0 {
				add("DROP", old.row.Name(), "")
			} else if definition := r.definition(rows[i]); definition != r.definition(old.row) {
				add("ALTER", old.row.Name(), definition)
			}
		}
	}
	for _, row := range rows {
		if !slices.ContainsFunc(r.entries(row.Name()), func(e entry[T]) bool { return e.row.Name() == row.Name() }) {
			add("CREATE", row.Name(), r.definition(row))
		}
	}
	return entries
}

// definition returns all that hitherto.audit says of a row. It leaves out what is known of a token's secret.
func (r *registry[T]) definition(row storage.NamedRow) string {
	if column := r.table.Find("sql"); column >= 0 {
		return row.Text(column)
	}
	return tokenOf(row).terms()
}

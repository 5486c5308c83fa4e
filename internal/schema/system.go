package schema

import "time"

// Rejects is the system table of quarantined rows. It is stored like any log.
var Rejects = systemTable(-2, "hitherto.rejects",
	Column{Name: "time", Type: Timestamp},
	Column{Name: "source", Type: Text},
	Column{Name: "table_name", Type: Text},
	Column{Name: "file", Type: Text},
	Column{Name: "line", Type: BigInt},
	Column{Name: "column_name", Type: Text},
	Column{Name: "error", Type: Text},
	Column{Name: "record", Type: Text},
	Column{Name: "byte_offset", Type: BigInt},
	Column{Name: "fields", Type: JSON},
	Column{Name: "seq", Type: BigInt},
)

// Some columns of Rejects.
const (
	RejectTime   = 0
	RejectSource = 1
	RejectTable  = 2
	RejectColumn = 5
	RejectError  = 6
	RejectFields = 9
	// RejectSeq is NULL until the row is written anew, and then keeps the _seq that it had first.
	RejectSeq = 10
)

// Revisions is the system table of late rows, with a row for each upload, source and table that had some.
var Revisions = systemTable(-9, "hitherto.revisions",
	Column{Name: "seq", Type: BigInt},
	Column{Name: "source", Type: Text},
	Column{Name: "table_name", Type: Text},
	Column{Name: "rows", Type: BigInt},
	Column{Name: "earliest", Type: Timestamp},
	Column{Name: "latest", Type: Timestamp},
	Column{Name: "basis", Type: Text},
)

// Audit is the system table of changes to definitions and tokens, and of erasures.
var Audit = systemTable(-21, "hitherto.audit",
	Column{Name: "time", Type: Timestamp},
	Column{Name: "seq", Type: BigInt},
	Column{Name: "token", Type: Text},
	Column{Name: "action", Type: Text},
	Column{Name: "name", Type: Text},
	Column{Name: "definition", Type: Text},
)

// Views is the system table of named watches. Its durations and tolerances are as users write them.
var Views = systemTable(-5, "hitherto.views",
	Column{Name: "name", Type: Text},
	Column{Name: "sql", Type: Text},
	Column{Name: "tolerance", Type: Text},
	Column{Name: "max_delay", Type: Text},
	Column{Name: "materialized", Type: Boolean},
).withKey(0)

// Goals is the system table of the goals that were declared. Its durations are as users write them.
var Goals = systemTable(-6, "hitherto.goals",
	Column{Name: "name", Type: Text},
	Column{Name: "sql", Type: Text},
	Column{Name: "max_staleness", Type: Text},
	Column{Name: "target_latency", Type: Text},
	Column{Name: "priority", Type: BigInt},
).withKey(0)

// Alerts is the system table of the rules of alerts. Its durations are as users write them.
var Alerts = systemTable(-13, "hitherto.alerts",
	Column{Name: "name", Type: Text},
	Column{Name: "sql", Type: Text},
	Column{Name: "window", Type: Text},
	Column{Name: "every", Type: Text},
	Column{Name: "deadline", Type: Text},
	Column{Name: "created", Type: Timestamp},
).withKey(0)

// AlertHistory is the system table with a row for each time that an alert fired or was resolved.
var AlertHistory = systemTable(-14, "hitherto.alert_history",
	Column{Name: "time", Type: Timestamp},
	Column{Name: "name", Type: Text},
	Column{Name: "rule", Type: Text},
	Column{Name: "state", Type: Text},
	Column{Name: "labels", Type: JSON},
	Column{Name: "annotations", Type: JSON},
	Column{Name: "window_end", Type: Timestamp},
).retaining("time", 90*24*time.Hour)

// AlertState is the system table of what is firing, and who sends it. Package alert gives its rows their meaning.
var AlertState = systemTable(-15, "hitherto.alert_state",
	Column{Name: "key", Type: Text},
	Column{Name: "value", Type: Text},
).withKey(0)

// Tokens is the system table of what clients may do. No query can read it.
var Tokens = systemTable(-8, "hitherto.tokens",
	Column{Name: "name", Type: Text},
	Column{Name: "role", Type: Text},
	Column{Name: "source", Type: Text},
	Column{Name: "sources", Type: Text},
	Column{Name: "digest", Type: Text},
	Column{Name: "created", Type: Timestamp},
	Column{Name: "suspended", Type: Boolean},
	Column{Name: "verifier", Type: Text},
	Column{Name: "tables", Type: Text},
	Column{Name: "expires", Type: Timestamp},
).withKey(0)

// Streams is the system table in which what is known of sources and their
// streams passes through the pipeline. Package recency gives its rows their meaning.
var Streams = systemTable(-1, "hitherto.streams",
	Column{Name: "source", Type: Text},
	Column{Name: "stream", Type: Text},
	Column{Name: "recency", Type: Timestamp},
	Column{Name: "last_contact", Type: Timestamp},
	Column{Name: "standing", Type: BigInt},
	Column{Name: "interval_us", Type: BigInt},
	Column{Name: "batch", Type: BigInt},
	Column{Name: "batch_seq", Type: BigInt},
	Column{Name: "digest", Type: BigInt},
	Column{Name: "rows", Type: BigInt},
	Column{Name: "rejected", Type: BigInt},
	Column{Name: "state", Type: Text},
	Column{Name: "problem", Type: Text},
	Column{Name: "scope", Type: BigInt},
	Column{Name: "latest", Type: Timestamp},
	Column{Name: "reached", Type: Timestamp},
	Column{Name: "reached_promise", Type: Timestamp},
	Column{Name: "late", Type: BigInt},
	Column{Name: "late_before", Type: BigInt},
	Column{Name: "since", Type: Timestamp},
	Column{Name: "superseded", Type: BigInt},
	Column{Name: "heard", Type: Timestamp},
	Column{Name: "first", Type: Timestamp},
	Column{Name: "last", Type: Timestamp},
).withKey(0, 1)

// Deletes is the system table of the deletes that keep older rows out of the tables that go ByTime.
// Package storage gives its rows their meaning.
var Deletes = systemTable(-12, "hitherto.deletes",
	Column{Name: "table_name", Type: Text},
	Column{Name: "key", Type: Text},
	Column{Name: "time", Type: Timestamp},
	Column{Name: "latest", Type: Timestamp},
	Column{Name: "stream", Type: Text},
).withKey(0, 1).retaining("latest", 24*time.Hour)

// Bodies is the system table of the digests of the bodies that collectors have sent lately.
// Package db gives its rows their meaning.
var Bodies = systemTable(-20, "hitherto.bodies",
	Column{Name: "high", Type: BigInt},
	Column{Name: "low", Type: BigInt},
	Column{Name: "time", Type: Timestamp},
).withKey(0, 1).retaining("time", time.Hour)

var systemTables = []*Table{
	Streams, Rejects, Revisions, Views, Goals, Tokens, Deletes, Alerts, AlertHistory, AlertState, Bodies, Audit,
}

// Expiring returns the system table of an id if that keeps its rows only for a time, or else nil.
func Expiring(id TableID) *Table {
	for _, t := range systemTables {
		if t.ID == id && t.Retain > 0 {
			return t
		}
	}
	return nil
}

func systemTable(id TableID, name string, columns ...Column) *Table {
	t := NewTable(name, columns...)
	t.ID = id
	return t
}

func (t *Table) withKey(columns ...int) *Table {
	t.Key = columns
	return t
}

func (t *Table) retaining(column string, retain time.Duration) *Table {
	t.Time, t.Retain = t.Find(column), retain
	return t
}

// Hidden reports whether it is one that users can neither read nor write.
func (t *Table) Hidden() bool {
	return t == Streams || t == Tokens || t == Deletes || t == AlertState || t == Bodies
}

// IsSystem reports whether the table is one of Hitherto's own.
func (t *Table) IsSystem() bool { return t.ID < 0 }

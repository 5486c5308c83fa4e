package client

import "time"

// Column describes a column of an answer.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Summary is what an answer says besides its rows.
type Summary struct {
	// Command is set for a statement that is not a query, such as "INSERT".
	// Affected counts the rows that it wrote or deleted, and Snapshot.Seq is its upload.
	Command  string `json:"command,omitempty"`
	Affected int64  `json:"affected,omitempty"`
	// Late and Superseded count some of its rows, as in a Receipt.
	Late       int64 `json:"late,omitempty"`
	Superseded int64 `json:"superseded,omitempty"`

	Snapshot Snapshot `json:"snapshot"`
	// Report is nil if it was turned off, or the statement is not a query.
	Report *Report `json:"report,omitempty"`
	// Missed names the goals of the query that were not met:
	// "target_latency", "wait_through" and "wait_final", and with a wait "rejected" if rejects are a cause.
	Missed []string `json:"missed"`
	Stats  Stats    `json:"stats"`
}

// Snapshot says which uploads an answer includes: all up to Seq, and no others.
type Snapshot struct {
	Seq int64 `json:"seq"`
	// AsOf is when the first upload left out was acknowledged, or the query's start if none is.
	AsOf             time.Time `json:"as_of"`
	StalenessSeconds float64   `json:"staleness_seconds"`
	// Past is set if the query had an AsOf.
	Past bool `json:"past,omitempty"`
}

// Report says whether an answer is final, which sources could change it, and how far behind they are.
type Report struct {
	// Final promises that no upload without late rows, from any source of the tables, changes the answer.
	Final bool `json:"final"`
	// Pending has the sources that could still change it without a late row.
	Pending Group `json:"pending"`
	// Bound is the latest time that matters. If there is none, Unbounded says why, unless no source matters.
	Bound     *time.Time `json:"bound"`
	Unbounded string     `json:"unbounded,omitempty"`

	Mode string `json:"mode"`
	// Exact is set if no source is listed needlessly. None is ever missing.
	Exact bool `json:"exact"`
	// Open is set if a source that is not known yet, or is one of the Others, could also matter.
	Open     bool `json:"open"`
	Relevant int  `json:"relevant"`
	Known    int  `json:"known"`
	// Others counts the known sources that are not listed only because they have never written these tables,
	// or vouched or been expected for them, or have never sent a series of metrics that the query asks for.
	Others int `json:"others"`
	// Ended counts the sources that are not listed because they have ended. Any row that they still send is late.
	Ended int `json:"ended,omitempty"`
	// Rejected counts the rows of hitherto.rejects that may be missing from the answer, whatever CompleteThrough says.
	Rejected int64 `json:"rejected"`
	// Basis is "promised" if every recency is its source's own word, "assumed" if one is worked out from rows,
	// and "" if there is none.
	Basis string `json:"basis,omitempty"`

	// CompleteThrough is the least recency of all relevant sources: the answer has every
	// event of theirs up to then. It is nil if one has never reported, or none is relevant.
	CompleteThrough *time.Time `json:"complete_through"`
	// These three describe the normal sources, and are nil if there are none.
	LeastRecent          *Recency `json:"least_recent"`
	MostRecent           *Recency `json:"most_recent"`
	InconsistencySeconds *float64 `json:"inconsistency_seconds"`

	Normal        Group `json:"normal"`
	Exceptional   Group `json:"exceptional"`
	NeverReported Group `json:"never_reported"`
}

// Group counts sources, and lists the stalest of them.
type Group struct {
	Count   int       `json:"count"`
	Sources []Recency `json:"sources"`
}

// Recency is the instant up to which a source has delivered everything, or nil if it has vouched for nothing.
type Recency struct {
	Source  string     `json:"source"`
	Recency *time.Time `json:"recency"`
}

// Stats says what an answer cost the server.
type Stats struct {
	ElapsedMS   float64    `json:"elapsed_ms"`
	ReportMS    float64    `json:"report_ms"`
	PredictedMS float64    `json:"predicted_ms"`
	Files       FileCounts `json:"files"`
}

// FileCounts counts the files of each stage in a snapshot of the tables that were read.
type FileCounts struct {
	Authority int `json:"authority"`
	Merged    int `json:"merged"`
	Sorted    int `json:"sorted"`
	Unsorted  int `json:"unsorted"`
}

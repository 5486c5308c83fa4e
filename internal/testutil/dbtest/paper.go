package dbtest

// The tables of TRAC's running example, and its query that joins them.
const (
	ActivityTable = `CREATE TABLE activity (mach_id TEXT,
		value TEXT CHECK (value IN ('idle', 'busy')), event_time TIMESTAMPTZ,
		PRIMARY KEY (mach_id)) WITH (source = 'mach_id', time = 'event_time')`
	RoutingTable = `CREATE TABLE routing (mach_id TEXT, neighbor TEXT, event_time TIMESTAMPTZ,
		PRIMARY KEY (mach_id)) WITH (source = 'mach_id', time = 'event_time')`
	IdleNeighbours = `SELECT a.mach_id FROM routing r, activity a WHERE r.mach_id = 'm1' AND a.value = 'idle' AND ` +
		`r.neighbor = a.mach_id`
)

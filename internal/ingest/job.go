package ingest

import (
	"cmp"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest/logs"
)

// jobKey identifies an HTCondor job. Its numbers are unique only on one submit host.
type jobKey struct {
	table, source          string
	cluster, proc, subproc int64
}

// jobEvent is an event, and what is known of it besides its text.
type jobEvent struct {
	logs.Event
	key       jobKey
	at        time.Time
	fileOwner string
	// settings are those of the event's file.
	settings []Setting
}

// The values of a job's status. It is NULL until an event shows one.
const (
	idle      = "idle"
	running   = "running"
	suspended = "suspended"
	held      = "held"
	completed = "completed"
	removed   = "removed"
)

// job is what a job's events have said so far. What they have not said is nil.
type job struct {
	owner, status, executeHost *string
	cpuSeconds                 int64
	exitCode, exitSignal       *int64
	// ended is when it left the queue, or until then when its latest run ended.
	changed, submitted, ended *time.Time
	// runEnded is when the latest run that reported its usage ended.
	runEnded *time.Time
}

// facts returns, by column, pointers through which JSON reads and writes the job's row.
func (j *job) facts() map[string]any {
	return map[string]any{
		"owner": &j.owner, "status": &j.status, "execute_host": &j.executeHost, "cpu_seconds": &j.cpuSeconds,
		"exit_code": &j.exitCode, "exit_signal": &j.exitSignal, "time": &j.changed, "submit_time": &j.submitted,
		"end_time":     &j.ended,
		"run_end_time": &j.runEnded,
	}
}

func (j *job) is(status string) bool { return j.status != nil && *j.status == status }

func textOrNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (j *job) apply(e *jobEvent) {
	if e.Code == logs.Submitted {
		// The numbers may have been used before, or the log is being read again.
		*j = job{submitted: new(e.at)}
	}
	j.changed = new(e.at)
	j.owner = cmp.Or(textOrNil(e.Owner), j.owner, textOrNil(e.fileOwner))
	j.executeHost = cmp.Or(textOrNil(e.ExecuteHost), j.executeHost)
	if e.Code == logs.Evicted || e.Code == logs.Terminated {
		j.endRun(e)
	}
	switch e.Code {
	case logs.Submitted, logs.Released:
		j.status = new(idle)
	case logs.Executing, logs.NodeExecuting, logs.Unsuspended:
		j.status = new(running)
	case logs.Suspended:
		j.status = new(suspended)
	case logs.Held:
		j.status = new(held)
	case logs.Aborted:
		j.leave(e, removed)
	case logs.Skipped:
		j.leave(e, completed)
	case logs.Terminated:
		j.status, j.exitCode, j.exitSignal = new(completed), e.ExitCode, e.ExitSignal
	case logs.NotExecutable, logs.Evicted, logs.ShadowFailed, logs.ReconnectFailed:
		// A job that is held or removed leaves its machine too, and that may be logged second.
		if !j.is(held) && !j.is(removed) && !j.is(completed) {
			j.status = new(idle)
		}
	}
}

// leave ends a job that need not be running.
// One that had ended already, and was only kept in the queue, keeps that time.
func (j *job) leave(e *jobEvent, status string) {
	if j.ended == nil || !j.is(completed) && !j.is(removed) {
		j.ended = new(e.at)
	}
	j.status = new(status)
}

// endRun adds a run's usage, unless it is counted already: DAGMan has each event written to a second log.
func (j *job) endRun(e *jobEvent) {
	if j.runEnded != nil && !e.at.After(*j.runEnded) && (e.Code == logs.Evicted || j.is(completed)) {
		return
	}
	if j.ended == nil || !j.is(removed) {
		j.ended = new(e.at)
	}
	if j.runEnded = new(e.at); e.RunCPU != nil {
		j.cpuSeconds += *e.RunCPU
	}
	// The total may know of runs that the log lacks, but some versions leave evicted runs out of it.
	if e.TotalCPU != nil {
		j.cpuSeconds = max(j.cpuSeconds, *e.TotalCPU)
	}
}

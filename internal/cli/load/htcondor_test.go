package load_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// condorEvent is as HTCondor's own reader gives it, which leaves out an id that is negative.
type condorEvent struct {
	EventTypeNumber                   int
	Cluster, Proc, Subproc            *int
	MyType, EventTime, RunRemoteUsage string
	TerminatedNormally                bool
	ReturnValue                       int
}

func (e condorEvent) row() string {
	id := func(n *int) int {
		if n == nil {
			return -1
		}
		return *n
	}
	var cpu, exit string
	if e.MyType == "JobTerminatedEvent" || e.MyType == "JobEvictedEvent" {
		var n [8]int
		_, _ = fmt.Sscanf(e.RunRemoteUsage, "Usr %d %d:%d:%d, Sys %d %d:%d:%d",
			&n[0], &n[1], &n[2], &n[3], &n[4], &n[5], &n[6], &n[7])
		cpu = strconv.Itoa((((n[0]+n[4])*24+n[1]+n[5])*60+n[2]+n[6])*60 + n[3] + n[7])
	}
	if e.TerminatedNormally && (e.MyType == "JobTerminatedEvent" || e.MyType == "NodeTerminatedEvent") {
		exit = strconv.Itoa(e.ReturnValue)
	}
	return fmt.Sprintf("%d|%d|%d|%d|%s|%s|%s",
		e.EventTypeNumber, id(e.Cluster), id(e.Proc), id(e.Subproc), e.EventTime[len("2026-"):], cpu, exit)
}

var condorStatuses = map[string]string{
	"SubmitEvent": "idle", "ExecuteEvent": "running", "NodeExecuteEvent": "running", "JobEvictedEvent": "idle",
	"JobTerminatedEvent": "completed", "DataflowJobSkippedEvent": "completed", "JobAbortedEvent": "removed",
	"JobHeldEvent": "held", "JobReleaseEvent": "idle", "JobSuspendedEvent": "suspended", "ShadowExceptionEvent": "idle",
	"JobUnsuspendedEvent": "running", "JobReconnectFailedEvent": "idle", "ExecutableErrorEvent": "idle",
}

func condorJobs(events []condorEvent) (rows []string) {
	statuses := map[[2]int]string{}
	for _, e := range events {
		if e.Cluster == nil || *e.Cluster == 0 || e.Proc == nil {
			continue
		}
		job := [2]int{*e.Cluster, *e.Proc}
		status, changes := condorStatuses[e.MyType]
		if changes || statuses[job] == "" {
			statuses[job] = status
		}
	}
	for job := range maps.Keys(statuses) {
		rows = append(rows, fmt.Sprintf("%d|%d|0|%s", job[0], job[1], statuses[job]))
	}
	slices.Sort(rows)
	return rows
}

// TestBesideHTCondor has a log with every code of its manual, and the public ones if they are there.
// Each is also read as JSON.
func TestBesideHTCondor(t *testing.T) {
	t.Parallel()
	paths, copies := []string{"testdata/every_event.log"}, t.TempDir()
	_ = filepath.WalkDir(samplesDir+"/htcondor", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(entry.Name(), "log") {
			paths = append(paths, path)
		}
		return nil
	})
	missing := exec.CommandContext(t.Context(), "python3", "-c", "import htcondor2").Run()
	if missing != nil && os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
		t.Skip("python3 lacks htcondor2")
	}
	python := exec.CommandContext(t.Context(), "python3", append([]string{"testdata/htcondor.py", copies}, paths...)...)
	python.Env, python.Stderr = append(os.Environ(), "TZ=UTC", "CONDOR_CONFIG=ONLY_ENV"), t.Output()
	var found []struct {
		Events []condorEvent
		Whole  bool
	}
	out, err := python.Output()
	if err != nil || json.Unmarshal(out, &found) != nil {
		t.Fatalf("%v: %.300s", err, out)
	}
	c, options := serve(t, nil), logOptions(t, "htcondor", "")
	options.Again = true // some are copies of others
	for i, log := range found {
		var events []string
		for _, e := range log.Events {
			events = append(events, e.row())
		}
		slices.Sort(events)
		for _, path := range []string{paths[i], filepath.Join(copies, strconv.Itoa(i))} {
			options.Source = path
			run(t, c, options, path)
			of := " WHERE source = '" + path + "'"
			got := query(t, c, "SELECT code, cluster, proc, subproc, strftime(time, '%m-%dT%H:%M:%S'), "+
				"cpu_seconds, exit_code FROM condor_events"+of)
			jobs := query(t, c, "SELECT cluster, proc, subproc, status FROM condor_jobs"+of)
			slices.Sort(got)
			slices.Sort(jobs)
			if !log.Whole && i > 0 && path == paths[i] { // it gives up at an event that was edited, and we go on
				got = slices.DeleteFunc(got, func(row string) bool { return !slices.Contains(events, row) })
			} else if !slices.Equal(jobs, condorJobs(log.Events)) {
				t.Errorf("the jobs of %s\n got %v\nwant %v", path, jobs, condorJobs(log.Events))
			}
			if !slices.Equal(got, events) {
				t.Errorf("the events of %s\n got %v\nwant %v", path, got, events)
			}
		}
	}
	expect(t, c, "FROM hitherto.rejects")
	expect(t, c, "SELECT count(DISTINCT code) FROM condor_events WHERE source = '"+paths[0]+"'", "47")
	expect(t, c, "SELECT cluster, proc, owner = 'physics', execute_host, cpu_seconds, exit_code, exit_signal "+
		"FROM condor_jobs WHERE source = '"+filepath.Join(copies, "0")+"' AND cpu_seconds > 0 ORDER BY 1",
		"5|0|true|192.0.2.3|154|3|", "6|0|false|192.0.2.2|102||9")
}

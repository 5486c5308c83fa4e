package examples_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func event(code, cluster int, clock, text string) string {
	return fmt.Sprintf("%03d (%03d.000.000) 2026-03-15 %s %s\n...\n", code, cluster, clock, text)
}

func submitted(cluster int, clock string) string {
	return event(0, cluster, clock, "Job submitted from host: <192.0.2.1:9618>")
}

func executing(cluster int, clock, node string) string {
	return event(1, cluster, clock, "Job executing on host: <192.0.2.2:9618?alias="+node+".example.org>")
}

func usage(user, system string) string {
	return fmt.Sprintf("\n\t\tUsr 0 %s, Sys 0 %s  -  Run Remote Usage", user, system)
}

const terminated = "Job terminated.\n\t(1) Normal termination (return value 0)"

// runs gives a node a condor_status that prints a slot for each job, such as submit-1#102.0.
// Like the real one, it prints nothing for none.
func (m *machine) runs(jobs ...string) {
	var slots []string
	for i, job := range jobs {
		scheduler, id, _ := strings.Cut(job, "#")
		slots = append(slots, fmt.Sprintf(`{
  "GlobalJobId": "%s.example.org#%s#1773585300",
  "JobId": %[2]q,
  "JobStart": 1773585320,
  "Name": "slot1_%d@%s.example.org",
  "RemoteOwner": "physics@example.org"
}
`, scheduler, id, i+1, m.name))
	}
	script := "#!/bin/sh\n"
	if len(slots) > 0 {
		script += "cat <<'END'\n[\n" + strings.Join(slots, ",\n") + "]\nEND\n"
	}
	m.write("/bin/condor_status", script)
}

func TestHTCondor(t *testing.T) {
	const submit, execute = "htcondor/submit.yaml", "htcondor/execute.yaml"
	s := newSite(t)
	page := s.open("htcondor")
	submit1, submit2, exec1, exec2 := s.machine("submit-1"), s.machine("submit-2"), s.machine("exec-1"),
		s.machine("exec-2")
	page.show("CREATE TABLE")

	submit1.write("/home/physics/jobs/fit/fit.log", submitted(101, "11:00:00")+
		executing(101, "11:00:20", "exec-2")+
		event(4, 101, "11:11:00", "Job was evicted."+usage("00:10:00", "00:00:10"))+
		executing(101, "11:15:00", "exec-1")+event(5, 101, "12:16:00", terminated+usage("01:00:00", "00:00:20"))+
		submitted(102, "14:00:00")+executing(102, "14:00:20", "exec-1"))
	another := submitted(101, "13:00:00") +
		event(28, 101, "13:00:00", "Job ad information event triggered.\nOwner = \"genomics\"") +
		executing(101, "13:00:20", "exec-2") + event(5, 101, "13:31:00", terminated+usage("00:30:00", "00:00:00"))
	submit2.write("/home/genomics/jobs/align.log", another)

	// submit-2 promises to report often, and then does not.
	submit2.interval = "10ms"
	submit2.report(submit)
	// An event from before the last report would teach the server a lateness.
	// The log has whole seconds, so this rounds up.
	recent := strings.NewReplacer("2026-03-15 now", time.Now().Add(time.Second).Format(time.DateTime))
	submit2.write("/home/genomics/jobs/sort.log", recent.Replace(submitted(102, "now")+executing(102, "now", "exec-2")))
	exec1.runs("submit-1#102.0")
	exec1.report(execute)
	exec2.runs("submit-2#102.0")
	exec2.report(execute)
	submit1.report(submit)
	eventually(t, func() error {
		return s.answers("SELECT source FROM hitherto.sources WHERE state = 'silent'", "submit-2")
	})
	page.show("ALTER TABLE", "SELECT status", "sum(cpu_seconds)", "NOT EXISTS")

	submit2.interval = "1h"
	exec1.report(execute)
	exec2.report(execute)
	submit1.report(submit)
	submit2.report(submit)
	page.show("--wait-through")

	exec1.runs()
	exec1.report(execute)
	check(t, s.answers("SELECT source, JobId, epoch(JobStart)::BIGINT FROM condor_running", "exec-2,102.0,1773585320"))
}

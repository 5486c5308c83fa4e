package logs

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// The codes of the events that change a job.
const (
	Submitted       = 0
	Executing       = 1
	NotExecutable   = 2
	Evicted         = 4
	Terminated      = 5
	ShadowFailed    = 7
	Aborted         = 9
	Suspended       = 10
	Unsuspended     = 11
	Held            = 12
	Released        = 13
	NodeExecuting   = 14
	NodeTerminated  = 15
	ReconnectFailed = 24
	Skipped         = 46
)

// The events from clusterSubmitted to clusterResumed are of a whole cluster.
const clusterSubmitted, clusterResumed = 35, 38

// parallelHost stands for the machine of a parallel job, whose nodes name their own.
const parallelHost = "MPI_job"

var (
	errNotEvent = errors.New(
		"the text is not an HTCondor event, which starts like 000 (123.000.000) 2006-03-15 14:20:05, or is JSON " +
			"with an EventTypeNumber; XML is not read")
	errCutEvent = errors.New("the event is cut short: no line of three dots, or of a brace, ends it")

	eventStart = regexp.MustCompile(`^(\d{3}) \((-?\d{1,18})\.(-?\d{1,18})\.(-?\d{1,18})\) ` +
		`(?:(0[1-9]|1[0-2])/(\d\d)|(\d{4}-\d\d-\d\d))[ T](\d\d:\d\d:\d\d(?:\.\d+)?)(Z?) ?`)
	remoteUsage = regexp.MustCompile(`Usr\W+(\d{1,9})\W+(\d\d):(\d\d):(\d\d)\W+Sys\W+(\d{1,` +
		`9})\W+(\d\d):(\d\d):(\d\d)\W+(Run|Total)\W+Remote\W+Usage`)
	termination = regexp.MustCompile(`termination \((return value|signal) (-?\d{1,18})\)`)
	ownerLine   = regexp.MustCompile(`(?m)^\s*Owner = "([^"\n]+)"`)
	// hostNames are the ways in which an event names its machine, best first.
	hostNames = []*regexp.Regexp{
		regexp.MustCompile(`^.* on host: <[^>\n]*[?&]alias=([^&>\n]+)`),
		regexp.MustCompile(`(?m)^\s*SlotName: \S*@(\S+)`),
		regexp.MustCompile(`^.* on host: <\[([^\]\n]+)\]`),
		regexp.MustCompile(`^.* on host: <?([^\s:?>]+)`),
	}
)

// Event is an entry of an HTCondor job event log. What it does not say is "" or nil.
type Event struct {
	Code                   int
	Cluster, Proc, Subproc int64
	// Time is in a form that format.Times reads.
	Time, Message      string
	Owner, ExecuteHost string
	// RunCPU is the seconds used by the run that this event ends, and TotalCPU what it claims for all runs.
	RunCPU, TotalCPU     *int64
	ExitCode, ExitSignal *int64
}

// OfJob reports whether the event is a job's, or one of its nodes'. Others are of a cluster or of the log itself,
// or DAGMan's for a node that it never submitted.
func (e *Event) OfJob() bool {
	return e.Cluster > 0 && e.Proc >= 0 && (e.Code < clusterSubmitted || e.Code > clusterResumed)
}

func isAd(text []byte) bool { return len(text) > 0 && text[0] == '{' }

func startsEvent(line []byte) bool { return isAd(line) || eventStart.Match(line) }

func endsEvent(line []byte) bool {
	line = bytes.TrimRight(line, " \t")
	return string(line) == "..." || string(line) == "}" || isAd(line) && line[len(line)-1] == '}'
}

func timeOfEvent(date, clock string, utc bool) string {
	if utc {
		clock += " UTC"
	}
	return date + " " + clock
}

func isWholeEvent(record []byte) bool {
	return endsEvent(record[bytes.LastIndexByte(record, '\n')+1:])
}

func continuesEvent(record, line []byte) bool {
	return !isWholeEvent(record) && !startsEvent(line)
}

// ParseEvent reads the Raw of a record of the format htcondor. Of one that is cut short, it reads what is there.
func ParseEvent(raw []byte) (Event, error) {
	m := eventStart.FindSubmatch(raw)
	if isAd(raw) {
		return parseEventAd(raw)
	} else if m == nil {
		return Event{}, errNotEvent
	}
	body := raw[len(m[0]):]
	if isWholeEvent(raw) {
		body = body[:bytes.LastIndexByte(body, '\n')]
	}
	e := Event{
		Code: int(integer(m[1])), Cluster: integer(m[2]), Proc: integer(m[3]), Subproc: integer(m[4]),
		Message: string(body),
	}
	date := string(m[7])
	if m[7] == nil {
		date = fmt.Sprintf("%s %s", months[integer(m[5])-1], m[6])
	}
	e.Time = timeOfEvent(date, string(m[8]), len(m[9]) > 0)
	if owner := ownerLine.FindSubmatch(body); owner != nil {
		e.Owner = string(owner[1])
	}
	if e.readBody(body); e.tellsExit() {
		e.readExit(body)
	}
	return e, nil
}

// readBody leaves out the usage of a node, which its job's has too.
func (e *Event) readBody(body []byte) {
	switch e.Code {
	case Executing, NodeExecuting:
		e.readHost(body)
	case Evicted, Terminated:
		e.readUsage(body)
	}
}

func (e *Event) tellsExit() bool { return e.Code == Terminated || e.Code == NodeTerminated }

// integer reads digits that a pattern has already checked.
func integer(digits []byte) int64 {
	n, _ := strconv.ParseInt(string(digits), 10, 64)
	return n
}

func (e *Event) readHost(body []byte) {
	for _, name := range hostNames {
		m := name.FindSubmatch(body)
		if m != nil && string(m[1]) != parallelHost {
			e.ExecuteHost = string(m[1])
			return
		}
	}
}

// readUsage leaves out local usage, which is the shadow's and not the job's.
func (e *Event) readUsage(body []byte) {
	for _, m := range remoteUsage.FindAllSubmatch(body, 2) {
		var seconds int64
		for i, unit := range [...]int64{24 * 3600, 3600, 60, 1} {
			seconds += (integer(m[1+i]) + integer(m[5+i])) * unit
		}
		if string(m[9]) == "Run" {
			e.RunCPU = &seconds
		} else {
			e.TotalCPU = &seconds
		}
	}
}

func (e *Event) readExit(body []byte) {
	switch m := termination.FindSubmatch(body); {
	case m == nil:
	case string(m[1]) == "signal":
		e.ExitSignal = new(integer(m[2]))
	default:
		e.ExitCode = new(integer(m[2]))
	}
}

func (f *fields) condorEvent(raw []byte) error {
	e, err := ParseEvent(raw)
	if err != nil {
		return err
	}
	number := func(name string, n *int64) {
		if n != nil {
			f.add(name, format.Number, f.keep(strconv.FormatInt(*n, 10)))
		}
	}
	f.text("time", f.keep(e.Time))
	number("cluster", &e.Cluster)
	number("proc", &e.Proc)
	number("subproc", &e.Subproc)
	number("code", new(int64(e.Code)))
	f.add("message", format.String, f.keep(e.Message))
	f.text("owner", f.keep(e.Owner))
	f.text("execute_host", f.keep(e.ExecuteHost))
	number("cpu_seconds", e.RunCPU)
	if number("exit_code", e.ExitCode); !isWholeEvent(raw) {
		return errCutEvent
	}
	return nil
}

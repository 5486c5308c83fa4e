//go:build unix

package tail

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
)

// TestScenarios runs the scripts in testdata. Besides testscript's own commands they have those
// below. A TEXT is escaped as in Go, and in it {x*100} stands for a hundred of x.
//
//	follow GLOB [FORMAT [MULTILINE]]   start following, from no state. In GLOB, + parts rules, and ! makes one foreign
//	halflines                          set HalfLines in the rules of a later follow
//	halt, start                        end the Tailer; make another from the saved state
//	survey                             look at the files, but read nothing
//	reads TEXT...                      catch up, and get just these records and rejects
//	after DURATION                     move the clock on
//	stamp                              note the time
//	[!] through                        the Tailer has passed the stamp
//	problem [REGEXP]                   the Tailer has such a problem, or none
//	positions N                        the state has so many files
//	append FILE TEXT                   write to a file
//	open FILE [keep]; write TEXT       a writer that holds its file open, and with keep also its offset
//	truncate FILE [SIZE]; age FILE DURATION; pack FROM TO
//	reuse FILE                         make the saved state say that the first file had the inode of this one
//	remount                            make it say that the first file was on another device
//	awaited [REGEXP]                   the Tailer awaits such a thing, or none
//	outlive FILE                       wait until the file system's clock has passed its time
//	link OLD NEW                       make a hard link
func TestScenarios(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			s := &scenario{}
			env.Values["scenario"] = s
			env.Setenv("PATH", env.Getenv("PATH")+":/usr/sbin")
			env.Defer(s.stop)
			return nil
		},
		Condition: func(condition string) (bool, error) { // [logrotate] or [births]
			if condition == "births" {
				dir, err := os.Open(t.TempDir())
				return !fileinfo.Born(dir).IsZero(), errors.Join(err, dir.Close())
			}
			_, err := os.Stat("/usr/sbin/logrotate")
			return err == nil, nil
		},
		Cmds: commands(),
	})
}

type scenario struct {
	follower
	*testscript.TestScript
	negated, halfLines bool
	stamp              time.Time
	writer             *os.File
}

func commands() map[string]func(*testscript.TestScript, bool, []string) {
	adapted := map[string]func(*testscript.TestScript, bool, []string){}
	for name, run := range map[string]func(*scenario, []string){
		"follow": (*scenario).follow, "reads": (*scenario).reads, "problem": (*scenario).problem,
		"reuse":  (*scenario).reuse,
		"append": (*scenario).append, "open": (*scenario).open, "through": (*scenario).through,
		"positions": (*scenario).positions,
		"awaited":   (*scenario).awaited, "remount": (*scenario).remount, "outlive": (*scenario).outlive,
		"halflines": func(s *scenario, _ []string) { s.halfLines = true },
		"link":      func(s *scenario, args []string) { s.Check(os.Link(s.MkAbs(args[0]), s.MkAbs(args[1]))) },
		"halt":      func(s *scenario, _ []string) { s.stop() },
		"start":     func(s *scenario, _ []string) { s.Check(s.start()) },
		"survey":    func(s *scenario, _ []string) { s.tailer.Survey() },
		"stamp":     func(s *scenario, _ []string) { s.stamp = s.now() },
		"after":     func(s *scenario, args []string) { s.ahead += s.duration(args[0]) },
		"pack":      func(s *scenario, args []string) { s.Check(pack(s.MkAbs(args[0]), s.MkAbs(args[1]))) },
		"write":     func(s *scenario, args []string) { s.put(s.writer, args[0]) },
		"age": func(s *scenario, args []string) {
			then := time.Now().Add(-s.duration(args[1]))
			s.Check(os.Chtimes(s.MkAbs(args[0]), then, then))
		},
		"truncate": func(s *scenario, args []string) {
			size, _ := strconv.ParseInt(append(args, "0")[1], 10, 64)
			s.Check(os.Truncate(s.MkAbs(args[0]), size))
		},
	} {
		adapted[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			s := ts.Value("scenario").(*scenario)
			s.TestScript, s.negated = ts, negated
			run(s, args)
		}
	}
	return adapted
}

var repeated = regexp.MustCompile(`(?s)\{(.)\*(\d+)\}`)

func (s *scenario) text(escaped string) string {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(escaped, `"`, `\"`) + `"`)
	s.Check(err)
	return repeated.ReplaceAllStringFunc(text, func(match string) string {
		n, _ := strconv.Atoi(match[3 : len(match)-1])
		return strings.Repeat(match[1:2], n)
	})
}

func (s *scenario) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	s.Check(err)
	return d
}

func (s *scenario) follow(args []string) {
	args = append(args, []string{"", "plain", ""}[len(args):]...)
	dialect, err := logs.New(args[1], "", args[2])
	s.Check(err)
	s.rules, s.saved = nil, nil
	for glob := range strings.SplitSeq(args[0], "+") {
		glob, foreign := strings.CutPrefix(glob, "!")
		s.rules = append(s.rules, Rule{
			Pattern: s.MkAbs(glob), Dialect: dialect, Hold: testHold, HalfLines: s.halfLines, Foreign: foreign,
		})
	}
	s.Check(s.start())
}

func (s *scenario) reads(args []string) {
	s.catchUp()
	want := make([]string, len(args))
	for i, arg := range args {
		want[i] = s.text(arg)
	}
	if !slices.Equal(s.got, want) {
		s.Fatalf("got %.100q, with the problem %v", s.got, s.tailer.Problem())
	}
	s.got = nil
}

func (s *scenario) through([]string) {
	if through := s.tailer.Through(); through.Before(s.stamp) != s.negated {
		s.Fatalf("it is through %v, and the stamp is %v", through, s.stamp)
	}
}

func (s *scenario) problem(args []string) {
	if got := fmt.Sprint(s.tailer.Problem()); !regexp.MustCompile(append(args, "^<nil>$")[0]).MatchString(got) {
		s.Fatalf("the problem is %s", got)
	}
}

func (s *scenario) awaited(args []string) {
	if got := strings.Join(s.tailer.Awaited(), "; "); !regexp.MustCompile(append(args, "^$")[0]).MatchString(got) {
		s.Fatalf("it awaits %q", got)
	}
}

// state returns that of the first rule.
func (s *scenario) state() State {
	var states []State
	s.Check(json.Unmarshal(s.saved, &states))
	return states[0]
}

func (s *scenario) remount([]string) {
	state := s.state()
	state.Files[0].Device++
	s.saved, _ = json.Marshal([]State{state})
}

func (s *scenario) outlive(args []string) {
	modified := func(path string) time.Time {
		info, err := os.Stat(s.MkAbs(path))
		s.Check(err)
		return info.ModTime()
	}
	for passed := false; !passed; s.Check(os.Remove(s.MkAbs(".clock"))) {
		s.append([]string{".clock", ""})
		passed = modified(".clock").After(modified(args[0]))
	}
}

func (s *scenario) positions(args []string) {
	if strconv.Itoa(len(s.state().Files)) != args[0] {
		s.Fatalf("the state is %s", s.saved)
	}
}

func (s *scenario) reuse(args []string) {
	info, err := os.Stat(s.MkAbs(args[0]))
	s.Check(err)
	id, _ := fileinfo.IDOf("", info)
	state := s.state()
	state.Files[0].Inode = id.Inode
	s.saved, _ = json.Marshal([]State{state})
}

func (s *scenario) put(f *os.File, escaped string) {
	_, err := f.WriteString(s.text(escaped))
	s.Check(err)
}

func (s *scenario) append(args []string) {
	f, err := os.OpenFile(s.MkAbs(args[0]), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	s.Check(err)
	s.put(f, args[1])
	s.Check(f.Close())
}

func (s *scenario) open(args []string) {
	mode := os.O_WRONLY | os.O_CREATE
	if len(args) == 1 {
		mode |= os.O_APPEND
	}
	f, err := os.OpenFile(s.MkAbs(args[0]), mode, 0o600)
	s.Check(err)
	s.writer = f
	s.Defer(func() { _ = f.Close() })
}

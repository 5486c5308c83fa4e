package agent

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/input"
	"github.com/hitherto-db/hitherto/internal/agent/sender"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/schema"
)

var mainStream = sender.NameFor(client.Normal)

// openStreams returns them once the spools have followed any change of the configuration.
func openStreams(env *config.Env, machineID string) (centrals, own []*sender.Stream, err error) {
	if err := rename(env); err != nil {
		return nil, nil, err
	}
	main, orphans := streamsOf(env, env.Source), spoolNames(env)
	open := func(s *sender.Stream) (err error) {
		s.Self = identify(s, machineID)
		s.TakePositions = func(from, to *spool.Checkpoint, inputs []*config.Input) bool {
			return input.MovePositions(env, from, to, inputs)
		}
		s.Spool, err = openSpool(env, dirOf(s), s.Name)
		delete(orphans, dirOf(s))
		return err
	}
	for _, s := range append(slices.Clip(main.Centrals), main) {
		if err := open(s); err != nil {
			return nil, nil, err
		}
	}
	own = []*sender.Stream{main}
	for _, s := range siblingsOf(main) {
		// One whose inputs are gone goes on, since it would hold this machine's recency back.
		_, used := orphans[dirOf(s)]
		if !used && s.Inputs == nil && !slices.Contains(main.Spool.Checkpoint().Siblings, s.Priority) {
			continue
		}
		if own, err = append(own, s), open(s); err != nil {
			return nil, nil, err
		}
	}
	warnOfOrphans(env, orphans)
	for _, s := range own {
		for _, other := range slices.Concat(main.Centrals, own) {
			if err := errors.Join(movePositions(s, other), movePositions(other, s)); err != nil {
				return nil, nil, err
			}
		}
	}
	sender.Join(own)
	return main.Centrals, own, nil
}

func warnOfOrphans(env *config.Env, orphans map[string]string) {
	const unsent = "batches from an earlier configuration were never sent; run that one with --once to send them"
	for dir := range orphans {
		if orphan, err := openSpool(env, dir, ""); err == nil {
			if _, count, _ := orphan.Waiting(); count > 1 {
				env.Log.Warn(unsent, "spool", dir)
			}
		}
	}
}

func openSpool(env *config.Env, dir, stream string) (*spool.Spool, error) {
	return spool.Open(spool.Options{Dir: dir, Stream: stream, Limit: env.SpoolBytes, Log: env.Log})
}

// ownStream returns the agent's under a source, for the inputs of one priority.
func ownStream(env *config.Env, source string, p client.Priority) *sender.Stream {
	s := &sender.Stream{Env: env, Source: source, Name: sender.NameFor(p), Priority: p}
	for _, in := range env.Inputs {
		if in.Priority == p && !in.Central() {
			s.Inputs = append(s.Inputs, in)
		}
	}
	return s
}

// siblingsOf returns those that the one for the normal priority can have.
func siblingsOf(main *sender.Stream) []*sender.Stream {
	return []*sender.Stream{ownStream(main.Env, main.Source, client.Low), ownStream(main.Env, main.Source, client.High)}
}

// streamsOf returns that one, with a central stream for each table whose rows name their own sources.
func streamsOf(env *config.Env, source string) *sender.Stream {
	own := ownStream(env, source, client.Normal)
	for _, in := range env.Inputs {
		if in.Central() {
			c := central(own, in.Table())
			c.Inputs = append(c.Inputs, in)
		}
	}
	// One whose inputs are gone goes on, since it would hold this machine's recency back.
	for _, name := range slices.Sorted(maps.Values(spoolNames(env))) {
		table, ok := strings.CutPrefix(name, centralPrefix(source))
		if ok && !strings.Contains(table, ":") {
			central(own, table)
		}
	}
	return own
}

func centralPrefix(source string) string { return mainStream + ":" + source + ":" }

// central returns the central stream for a table, and makes it if need be.
func central(own *sender.Stream, table string) *sender.Stream {
	if i := slices.IndexFunc(own.Centrals, func(c *sender.Stream) bool { return c.Table == table }); i >= 0 {
		return own.Centrals[i]
	}
	// The name outlasts a change of glob, since a stream that is abandoned holds its sources back.
	c := &sender.Stream{Env: own.Env, Name: centralPrefix(own.Source) + table, Table: table, Parent: own}
	if len(c.Name) > schema.MaxNameBytes/2 {
		c.Name = mainStream + ":" + config.Digest(c.Name)
	}
	own.Centrals = append(own.Centrals, c)
	return c
}

// dirOf returns where a stream's spool is.
func dirOf(s *sender.Stream) string {
	base := url.QueryEscape(strings.TrimPrefix(s.Source+" "+s.Name, " "))
	if len(base) > 200 {
		base = config.Digest(s.Source, s.Name)
	}
	return filepath.Join(s.Env.State, "spool", base)
}

// spoolNames returns the source and stream that each spool's directory is named after.
func spoolNames(env *config.Env) map[string]string {
	parent, names := filepath.Join(env.State, "spool"), map[string]string{}
	entries, _ := os.ReadDir(parent) // a first run has none, and any other failure shows when a spool is opened
	for _, entry := range entries {
		names[filepath.Join(parent, entry.Name())], _ = url.QueryUnescape(entry.Name()) // or it is no stream's
	}
	return names
}

func identify(s *sender.Stream, machineID string) spool.Writer {
	read := func(path string) string {
		text, _ := os.ReadFile(path) // other systems have only the host name to go by
		return string(text)
	}
	host, _ := os.Hostname()
	machine := cmp.Or(machineID, read("/etc/machine-id"))
	place := []string{host, machine}
	for _, in := range s.Inputs {
		place = append(place, config.Describe(in.Kind, in.Target(), in.Table()))
	}
	slices.Sort(place[2:])
	return spool.Writer{
		Host: host, Machine: config.Digest(machine), Place: config.Digest(place...),
		Boot: config.Digest(read("/proc/sys/kernel/random/boot_id")), Interval: s.Env.Interval, Once: s.Env.Once,
	}
}

// movePositions gives a stream those from which its inputs are to read.
// What was spooled before is still sent as it was read.
func movePositions(from, to *sender.Stream) error {
	if from == to || from.Spool.Damage != nil || to.Spool.Damage != nil {
		return nil //nolint:nilerr // that stream goes back to the server's checkpoint
	}
	left, taken := from.Spool.Checkpoint(), to.Spool.Checkpoint()
	if !to.TakePositions(&left, &taken, to.Inputs) {
		return nil
	}
	save := func(s *sender.Stream, next spool.Checkpoint) error {
		return s.Spool.Append(&spool.Batch{}, func(c *spool.Checkpoint) {
			c.Writer, c.Tails, c.Cursors, c.Scans = s.Self, next.Tails, next.Cursors, next.Scans
		})
	}
	// If it ends between the two, the next start finds that the other stream is as far, and only forgets them.
	if err := save(to, taken); err != nil {
		return err
	}
	return save(from, left)
}

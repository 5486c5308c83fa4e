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

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/input"
	"github.com/hitherto-db/hitherto/internal/agent/sender"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const mainStream = "agent"

// openStreams returns them with the agent's own last, once the spools have followed any change of the configuration.
func openStreams(env *config.Env, machineID string) (_ []*sender.Stream, err error) {
	if err := rename(env); err != nil {
		return nil, err
	}
	own, orphans := streamsOf(env, env.Source), spoolNames(env)
	streams := slices.Concat(own.Centrals, []*sender.Stream{own})
	for _, s := range streams {
		if s.Spool, err = openSpool(env, dirOf(s), s.Name); err != nil {
			return nil, err
		}
		s.Self = identify(s, machineID)
		delete(orphans, dirOf(s))
	}
	const unsent = "batches from an earlier configuration were never sent; run that one with --once to send them"
	for dir := range orphans {
		if orphan, err := openSpool(env, dir, ""); err == nil {
			if _, count, _ := orphan.Waiting(); count > 1 {
				env.Log.Warn(unsent, "spool", dir)
			}
		}
	}
	for _, c := range own.Centrals {
		if err := errors.Join(movePositions(c.Table, own, c), movePositions(c.Table, c, own)); err != nil {
			return nil, err
		}
	}
	return streams, nil
}

func openSpool(env *config.Env, dir, stream string) (*spool.Spool, error) {
	return spool.Open(spool.Options{Dir: dir, Stream: stream, Limit: env.SpoolBytes, Log: env.Log})
}

// streamsOf returns the agent's own stream under a source, with a central one for each table whose rows name theirs.
func streamsOf(env *config.Env, source string) *sender.Stream {
	own := &sender.Stream{Env: env, Source: source, Name: mainStream}
	for _, in := range env.Inputs {
		s := own
		if in.Central() {
			s = central(own, in.Table())
		}
		s.Inputs = append(s.Inputs, in)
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

// movePositions gives a stream those of a table's files that are now its to read.
// What was spooled of them is still sent as it was read.
func movePositions(table string, from, to *sender.Stream) error {
	if from.Spool.Damage != nil || to.Spool.Damage != nil {
		return nil //nolint:nilerr // that stream goes back to the server's checkpoint
	}
	left, taken := from.Spool.Checkpoint(), to.Spool.Checkpoint()
	if !input.MovePositions(from.Env, table, &left, &taken, to.Inputs) {
		return nil
	}
	save := func(s *sender.Stream, tails []spool.Tail) error {
		return s.Spool.Append(&spool.Batch{}, func(c *spool.Checkpoint) { c.Writer, c.Tails = s.Self, tails })
	}
	// If it ends between the two, the next start finds that the other stream is as far, and only forgets them.
	if err := save(to, taken.Tails); err != nil {
		return err
	}
	return save(from, left.Tails)
}

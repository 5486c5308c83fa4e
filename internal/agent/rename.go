package agent

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/sender"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// A machine that is renamed takes its spools along. Until the server has a batch under the
// new name, the old name's last batch says where to go on. Nothing more is sent under that.
//
// A central stream keeps its name instead. If it were abandoned, it would hold all its hosts back.
// Its position stays with the old name too, for as long as the token speaks for that.

// maxEarlier is how many of a machine's earlier names are remembered.
const maxEarlier = 8

// rename moves the spools of this machine's former name, if its present one has none.
func rename(env *config.Env) error {
	own := streamsOf(env, env.Source)
	if _, err := os.Stat(dirOf(own)); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	old := formerStream(env)
	if old == nil {
		return nil
	}
	// The agent's own goes last, so that the next start finishes what an interrupted one has begun.
	for _, c := range old.Centrals {
		if c.Spool == nil {
			continue
		}
		route := c.Spool.Route()
		if len(route.Earlier) == 0 {
			route.Over, route.Earlier = &spool.ID{}, []spool.FormerName{{Source: old.Source, Leg: route.Leg}}
		}
		if err := move(c.Spool, central(own, c.Table), route); err != nil {
			return err
		}
	}
	for i, s := range siblingsOf(old) {
		if _, err := os.Stat(dirOf(s)); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		opened, err := openSpool(env, dirOf(s), s.Name)
		if err == nil {
			err = moveOwn(opened, old.Source, siblingsOf(own)[i])
		}
		if err != nil {
			return err
		}
	}
	env.Log.Warn("this machine has a new name, and goes on from where it was; "+
		"unless another has the old name, run: hitherto sources retire "+old.Source, "source", env.Source)
	return moveOwn(old.Spool, old.Source, own)
}

func moveOwn(s *spool.Spool, source string, to *sender.Stream) error {
	route := s.Route()
	earlier := route.Earlier
	if mayHaveSent := len(earlier) == 0 || route.Over != nil; mayHaveSent {
		earlier = slices.Insert(earlier[:min(len(earlier), maxEarlier-1)], 0, s.AsFormer(source))
	}
	return move(s, to, spool.Route{Leg: spool.Leg{Stream: to.Name}, Earlier: earlier})
}

func move(s *spool.Spool, to *sender.Stream, route spool.Route) error {
	if err := s.SetRoute(route); err != nil {
		return err
	}
	return os.Rename(s.Dir, dirOf(to))
}

// formerStream returns, opened, the latest under another name that has had one of the agent's inputs, or nil.
// One with only other inputs belongs to another run.
func formerStream(env *config.Env) (former *sender.Stream) {
	var latest time.Time
	names := spoolNames(env)
	for _, dir := range slices.Sorted(maps.Keys(names)) {
		source, isOwn := strings.CutSuffix(names[dir], " "+mainStream)
		info, err := os.Stat(dir)
		if !isOwn || err != nil || info.ModTime().Before(latest) {
			continue
		}
		own, shares := streamsOf(env, source), false
		for _, s := range append(slices.Concat(own.Centrals, siblingsOf(own)), own) {
			if _, exists := names[dirOf(s)]; !exists {
				continue
			}
			if opened, err := openSpool(env, dirOf(s), s.Name); err == nil {
				s.Spool, shares = opened, shares || sharesInputs(env, opened.Checkpoint())
			}
		}
		if shares && own.Spool != nil {
			former, latest = own, info.ModTime()
		}
	}
	return former
}

func sharesInputs(env *config.Env, c spool.Checkpoint) bool {
	shared := func(p spool.Producer) bool { return p.IsAmong(env.Inputs) || p.File != "" && p.File == env.File }
	for _, producers := range c.Tables {
		if slices.ContainsFunc(producers, shared) {
			return true
		}
	}
	return slices.ContainsFunc(c.Tails, func(t spool.Tail) bool { return slices.ContainsFunc(env.Inputs, t.IsOf) })
}

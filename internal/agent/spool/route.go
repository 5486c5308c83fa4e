package spool

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const routeFile = "stream.json"

// Route says where a spool's batches go, and where they went before. It has a file only if its name does not show that.
type Route struct {
	Version int `json:"version"`
	Leg
	// Earlier has the machine's former names, the latest first.
	Earlier []FormerName `json:"earlier,omitempty"`
}

// Leg is a stream that a spool has used.
type Leg struct {
	Stream string `json:"stream"`
	// After is the batch after which the stream starts, if it is a fork.
	After ID `json:"after"`
	// Over is the stream's last batch when a renamed agent came to it. It is nil until the server has said.
	Over *ID `json:"over,omitempty"`
}

// IsUsed reports whether the stream, which has a checkpoint, has taken any batch since the spool came to it.
func (l Leg) IsUsed(c Checkpoint) bool { return c.Version > 0 && (l.Over == nil || c.Batch != *l.Over) }

// FormerName is one that a spool had, with the batches that were its oldest and newest when that changed.
type FormerName struct {
	Source string `json:"source"`
	Leg
	Oldest ID `json:"oldest"`
	Newest ID `json:"newest"`
}

// AsFormer returns what is to be remembered of the spool as it now is, under a source that it is leaving.
func (s *Spool) AsFormer(source string) FormerName {
	name := FormerName{Source: source, Leg: s.Route().Leg}
	oldest, newest := s.Span()
	if b, err := s.Read(oldest); err == nil {
		// The oldest is stored, unless it is the first of all. That has no rows, but may tell of a gap.
		name.Oldest = b.ID
		if b.Input == nil && len(b.Entries) > 0 {
			name.Oldest = b.After
		}
	}
	if b, err := s.Read(newest); err == nil {
		name.Newest = b.ID
	}
	return name
}

func (s *Spool) loadRoute() error {
	path := filepath.Join(s.Dir, routeFile)
	switch text, err := os.ReadFile(path); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case json.Unmarshal(text, &s.route) != nil || s.route.Stream == "":
		s.route = Route{Leg: Leg{Stream: s.Stream}} // the server's checkpoints show again what a damaged one said
	case s.route.Version > version:
		return laterFormat(path+" has", s.route.Version)
	}
	return nil
}

// Route returns the one in use.
func (s *Spool) Route() Route {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.route
}

// SetRoute replaces it. After a crash the file has the one or the other.
func (s *Spool) SetRoute(next Route) error {
	next.Version = version
	text, _ := json.Marshal(next) // it has only plain values
	path := filepath.Join(s.Dir, routeFile)
	if err := writeSynced(path+"~", text); err != nil {
		return err
	}
	if err := os.Rename(path+"~", path); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.route = next
	return nil
}

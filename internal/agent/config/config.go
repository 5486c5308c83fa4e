// Package config has what an agent is told, by flags or in a file: its settings, and its inputs.
// Whatever can be found wrong without reading an input or asking the server is refused here.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bytesize"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Config is everything that an agent is told. Fill it with Set and AddInput, or with Read.
type Config struct {
	Server, Token, Source, State string
	Interval                     time.Duration
	SpoolBytes                   int64
	Inputs                       []*Input
	// Removed has the folded names of tables whose inputs are gone for good.
	Removed []string

	// Dir is what relative paths start from. File is the digest of the path that this was read from, or "".
	Dir, File string
}

const (
	// DefaultInterval is the time between heartbeats.
	DefaultInterval   = 10 * time.Second
	defaultSpoolBytes = 1 << 30
	minSpoolBytes     = 64 << 10
)

// New returns the defaults, with no inputs. Relative paths will start from dir.
func New(dir string) (*Config, error) {
	dir, err := filepath.Abs(dir)
	short, _ := ingest.Host() // without one, the source has to be given
	return &Config{
		Server: cmp.Or(os.Getenv("HITHERTO_SERVER"), client.DefaultServer), Token: os.Getenv("HITHERTO_TOKEN"),
		Source: short, Interval: DefaultInterval, SpoolBytes: defaultSpoolBytes, Dir: dir,
	}, err
}

// Setting is a key of the configuration file, and a flag.
type Setting struct {
	Name string
	// Usage has the name of the value in backquotes, as package flag wants it.
	Usage string
	Shape Shape
}

// Shape is how a setting's value is written.
type Shape int

// The shapes. In a file, one value will also do for a List.
const (
	Single Shape = iota
	Switch
	List
	// Pairs are NAME=VALUE in flags, and a mapping in a file.
	Pairs
)

// Settings are those of the agent as a whole.
var Settings = []Setting{
	{
		Name: "server",
		Usage: "the server's `URL`, or a cluster's with commas between them (default $HITHERTO_SERVER, or " +
			client.DefaultServer + ")",
	},
	{Name: "token", Usage: "a bearer `token` to send (default $HITHERTO_TOKEN)"},
	{Name: "source", Usage: "the `name` under which this machine reports (default: its short host name)"},
	{Name: "state", Usage: "the `directory` for positions and unsent batches"},
	{Name: "interval", Usage: "the `time` between heartbeats (default 10s)"},
	{Name: "spool", Usage: "the `size` of the unsent batches at which reading stops (default 1GB)"},
	{
		Name:  "removed",
		Usage: "the `tables`, with commas between them, that this source filled and no longer has an input for",
	},
}

// Set gives one of Settings its value.
func (c *Config) Set(name, value string) (err error) {
	switch name {
	case "server":
		c.Server = value
		err = wire.CheckServers(value)
	case "token":
		c.Token = value
	case "source":
		c.Source = value
		err = schema.CheckName("source", value)
	case "state":
		c.State = c.path(value)
	case "removed":
		for table := range strings.SplitSeq(value, ",") {
			c.Removed = append(c.Removed, schema.FoldCase(strings.TrimSpace(table)))
		}
	case "interval":
		c.Interval, err = positiveDuration(value)
	case "spool":
		c.SpoolBytes, err = bytesize.Parse(value)
		if err == nil && c.SpoolBytes < minSpoolBytes {
			err = fmt.Errorf("it must be at least %dKB", minSpoolBytes>>10)
		}
	}
	return err
}

// SetFlag is Set for a flag, whose path starts from the working directory.
func (c *Config) SetFlag(name, value string) (err error) {
	if name == "state" && value != "" {
		if value, err = filepath.Abs(value); err != nil {
			return err
		}
	}
	return c.Set(name, value)
}

func positiveDuration(text string) (time.Duration, error) {
	d, err := duration.Parse(text)
	if err == nil && d < 10*time.Millisecond {
		err = errors.New("it must be at least 10ms")
	}
	return d, err
}

func (c *Config) path(given string) string {
	if given == "" || filepath.IsAbs(given) {
		return given
	}
	return filepath.Join(c.Dir, given)
}

// AddInput adds the input that some of InputSettings describe.
func (c *Config) AddInput(settings map[string][]string) error {
	in, err := c.NewInput(settings)
	if err != nil {
		return err
	}
	for _, other := range c.Inputs {
		if err := in.conflict(other); err != nil {
			return err
		}
	}
	c.Inputs = append(c.Inputs, in)
	return nil
}

// Validate returns what is missing, once all has been set. A check needs no state.
func (c *Config) Validate(needsState bool) error {
	switch {
	case len(c.Inputs) == 0:
		return errors.New("there is no input: give one of tail, scan, exec and journal")
	case needsState && c.State == "":
		return errors.New("state is required: it names a directory for the agent's positions")
	case c.Source == "":
		return errors.New("source is required, since this machine has no host name")
	}
	if err := wire.CheckServers(c.Server); err != nil {
		return fmt.Errorf("server: %w", err)
	}
	return nil
}

// SettingError is a setting that is wrong.
type SettingError struct {
	Name  string
	Cause error
}

func (e *SettingError) Error() string { return e.Name + ": " + e.Cause.Error() }

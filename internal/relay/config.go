package relay

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/yamlfile"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

// Config is what a relay's file says.
type Config struct {
	Server, Token string
	Listen        string
	// URL is how others reach the relay, if not at the address that it listens on.
	URL string
	// Exposed is set if other machines can reach it.
	Exposed bool
	// CertFile and KeyFile are empty for no TLS.
	CertFile, KeyFile string
	// Fanout is how many relays it feeds with any one item, standbys aside.
	Fanout int
	Holds  []wire.Hold
}

// ReadConfig reads a configuration file.
func ReadConfig(path string) (Config, error) {
	c := Config{
		Server: cmp.Or(os.Getenv("HITHERTO_SERVER"), client.DefaultServer), Token: os.Getenv("HITHERTO_TOKEN"),
		Listen: "127.0.0.1:7421", Fanout: 4,
	}
	err := yamlfile.Read(path, func(root *yaml.Node) error {
		return yamlfile.EachKey(root, []string{
			"server", "token", "listen", "url", "tls_cert", "tls_key", "fanout", "hold",
		}, func(key, value *yaml.Node) error {
			if key.Value == "hold" {
				return yamlfile.EachItem(key, value, "hold", c.readHold)
			}
			return yamlfile.Set(key, value, c.set)
		})
	})
	if err == nil && (c.CertFile == "") != (c.KeyFile == "") {
		err = fmt.Errorf("%s: tls_cert and tls_key go together", path)
	}
	for _, file := range []*string{&c.CertFile, &c.KeyFile} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	if err == nil && len(wire.SplitServers(c.Server)) > 1 {
		err = fmt.Errorf("%s: a relay belongs to one server; name that as its server", path)
	}
	return c, err
}

func (c *Config) set(name, text string) (err error) {
	switch name {
	case "server":
		c.Server, err = text, wire.CheckURL(text)
	case "url":
		c.URL, err = text, wire.CheckURL(text)
	case "tls_cert":
		c.CertFile = text
	case "tls_key":
		c.KeyFile = text
	case "token":
		c.Token = text
	case "listen":
		c.Listen = text
		if _, _, err := net.SplitHostPort(text); err != nil {
			return errors.New("it is not an address such as 127.0.0.1:7421")
		}
	case "fanout":
		c.Fanout, err = strconv.Atoi(text)
		if err != nil || c.Fanout < 1 {
			return fmt.Errorf("%q is not a whole number from 1 up", text)
		}
	}
	return err
}

func (c *Config) readHold(item *yaml.Node) error {
	h := wire.Hold{Tolerance: -1}
	set := func(name, text string) error {
		switch name {
		case "table":
			h.Table = text
		case "column":
			h.Column = text
		case "where":
			h.Where = text
		case "tolerance":
			t, err := client.ParseTolerance(text)
			h.Tolerance = t.Amount
			if err != nil || t.Percent {
				return fmt.Errorf("%q is not a number from 0 up, in the column's own unit", text)
			}
		}
		return nil
	}
	err := yamlfile.EachKey(item, []string{"table", "column", "where", "tolerance"}, func(key, value *yaml.Node) error {
		return yamlfile.Set(key, value, set)
	})
	switch {
	case err != nil:
		return err
	case h.Table == "" || h.Column == "" || h.Tolerance < 0:
		return yamlfile.ErrorAt(item, "a hold needs a table, a column and a tolerance")
	case len(c.Holds) == wire.MaxHolds:
		return yamlfile.ErrorAt(item, "a relay has at most %d holds", wire.MaxHolds)
	}
	c.Holds = append(c.Holds, h)
	return nil
}

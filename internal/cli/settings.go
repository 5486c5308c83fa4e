package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/hitherto-db/hitherto/internal/base/yamlfile"
)

// takeSettings lets the environment give the flags that the command line has not, and a file those that are left.
// Call it once the command has all its flags.
func takeSettings(cmd *cobra.Command) {
	flags := cmd.Flags()
	var names []string
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	path := flags.String("config", "", "a YAML `file` with more flags, as lines of name: value")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range slices.Concat(names, []string{"config"}) {
			variable := "HITHERTO_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
			text := os.Getenv(variable)
			if text != "" && !flags.Changed(name) {
				if err := set(flags.Lookup(name), text); err != nil {
					return fmt.Errorf("%s: %w", variable, err)
				}
			}
		}
		if *path == "" {
			return nil
		}
		return yamlfile.Read(*path, func(root *yaml.Node) error {
			return yamlfile.EachKey(root, names, func(key, value *yaml.Node) error {
				return setFromFile(flags.Lookup(key.Value), filepath.Dir(*path), key, value)
			})
		})
	}
}

func set(f *pflag.Flag, text string) error {
	f.Changed = true
	return f.Value.Set(text)
}

// setFromFile has relative paths start from dir, so that they mean the same wherever the process is started.
func setFromFile(f *pflag.Flag, dir string, key, value *yaml.Node) error {
	kind, _ := pflag.UnquoteUsage(f)
	one := func(item *yaml.Node) error {
		return yamlfile.Set(key, item, func(_, text string) error {
			if (kind == "file" || kind == "directory") && text != "" && !filepath.IsAbs(text) {
				text = filepath.Join(dir, text)
			}
			return set(f, text)
		})
	}
	switch {
	case f.Changed:
		return nil
	case value.Kind == yaml.SequenceNode && strings.HasSuffix(f.Usage, repeatable):
		return yamlfile.EachItem(key, value, "value", one)
	}
	return one(value)
}

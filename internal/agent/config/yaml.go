package config

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hitherto-db/hitherto/internal/base/yamlfile"
)

// Read reads a configuration file. Its relative paths start from its own directory.
func Read(path string) (*Config, error) {
	c, err := New(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	c.File = Digest(c.Dir, filepath.Base(path))
	if err := yamlfile.Read(path, c.readDocument); err != nil {
		return nil, err
	}
	return c, nil
}

func settingNames(settings []Setting) []string {
	names := make([]string, len(settings))
	for i, s := range settings {
		names[i] = s.Name
	}
	return names
}

func (c *Config) readDocument(root *yaml.Node) error {
	const inputs = "inputs"
	return yamlfile.EachKey(root, append(settingNames(Settings), inputs), func(key, value *yaml.Node) error {
		if key.Value == inputs {
			return yamlfile.EachItem(key, value, "input", c.readInput)
		}
		if (key.Value == "server" || key.Value == "removed") && value.Kind == yaml.SequenceNode {
			list, err := values(Setting{Name: key.Value, Shape: List}, value)
			if err != nil {
				return err
			}
			value = &yaml.Node{Kind: yaml.ScalarNode, Value: strings.Join(list, ","), Line: value.Line}
		}
		return yamlfile.Set(key, value, c.Set)
	})
}

func (c *Config) readInput(item *yaml.Node) error {
	settings, keys, known := map[string][]string{}, map[string]*yaml.Node{}, settingNames(InputSettings)
	err := yamlfile.EachKey(item, known, func(key, value *yaml.Node) (err error) {
		keys[key.Value] = key
		settings[key.Value], err = values(InputSettings[slices.Index(known, key.Value)], value)
		return err
	})
	if err != nil {
		return err
	}
	if err = c.AddInput(settings); err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*SettingError](err)
	if ok && keys[wrong.Name] != nil {
		item = keys[wrong.Name]
	}
	return yamlfile.ErrorAt(item, "%w", err)
}

func values(s Setting, n *yaml.Node) (list []string, err error) {
	if s.Shape == Pairs && n.Kind == yaml.MappingNode {
		err = yamlfile.EachKey(n, nil, func(column, value *yaml.Node) error {
			text, err := yamlfile.Scalar(column.Value, value)
			list = append(list, column.Value+"="+text)
			return err
		})
		return list, err
	}
	items := []*yaml.Node{n}
	if (s.Shape == List || s.Shape == Pairs) && n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		text, err := yamlfile.Scalar(s.Name, item)
		if err != nil {
			return nil, err
		}
		list = append(list, text)
	}
	return list, nil
}

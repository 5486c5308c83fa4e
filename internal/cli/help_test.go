package cli

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// Each example is parsed by a tree of its own, since flags remember their values.
func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	words := regexp.MustCompile(`"[^"]*"|'[^']*'|[^\s)]+`)
	for queue := []*cobra.Command{rootCommand()}; len(queue) > 0; queue = queue[1:] {
		cmd := queue[0]
		queue = append(queue, cmd.Commands()...)
		calls := regexp.MustCompile(`\bhitherto ((?:"[^"]*"|'[^']*'|\\\n|[^\n#|<>&)"'])+)`).
			FindAllStringSubmatch(cmd.Example, -1)
		if len(calls) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, call := range calls {
			args := slices.DeleteFunc(words.FindAllString(call[1], -1), func(word string) bool { return word == `\` })
			for i := range args {
				args[i] = strings.Trim(args[i], `"'`)
			}
			found, rest, err := rootCommand().Find(args)
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err == nil {
				err = errors.Join(found.ValidateArgs(found.Flags().Args()), found.ValidateRequiredFlags(),
					found.ValidateFlagGroups())
			}
			if err != nil {
				t.Errorf("%s: %v", call[0], err)
			}
		}
	}
}

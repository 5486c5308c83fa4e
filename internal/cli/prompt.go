package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"

	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

const promptHelp = `End each statement with a semicolon. \d lists the tables, \d NAME describes one, and \q leaves.`

// prompt reads statements from a terminal until the user leaves.
func (a *asker) prompt(ctx context.Context) error {
	editor := liner.NewLiner()
	defer editor.Close() //nolint:errcheck // it only restores the terminal
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	history := historyFile()
	history.read(editor)
	fmt.Fprintln(os.Stderr, promptHelp)

	pending := ""
	// The editor drops a tab unless it completes something.
	editor.SetWordCompleter(func(line string, position int) (string, []string, string) {
		runes := []rune(line)
		head := string(runes[:position])
		return head, []string{tabAfter(pending + head)}, string(runes[position:])
	})
	for {
		label := "hitherto> "
		if pending != "" {
			label = "       -> "
		}
		line, err := editor.Prompt(label)
		switch command, argument, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case errors.Is(err, liner.ErrPromptAborted):
			pending = ""
			continue
		case errors.Is(err, io.EOF), pending == "" && (command == `\q` || command == "exit" || command == "quit"):
			return nil
		case err != nil:
			return err
		case pending != "":
		case (command == `\d` || command == `\dt`) && argument == "":
			line = "SHOW TABLES;"
		case command == `\d`:
			line = "DESCRIBE " + argument + ";"
		case strings.HasPrefix(command, `\`) || command == "help":
			fmt.Fprintln(os.Stderr, promptHelp)
			continue
		}
		var statements []string
		statements, pending = sqltext.Split(pending + line + "\n")
		for _, sql := range statements {
			history.add(editor, sql)
			if err := a.script(ctx, sql); err != nil {
				printError(err)
				break
			}
		}
	}
}

// tabAfter returns what a tab stands for after some SQL. Inside quotes it is data.
// Elsewhere a space does as well, and the editor knows how wide that is.
func tabAfter(sql string) string {
	if _, unfinished := sqltext.Split(sql + ";"); unfinished != "" {
		return "\t"
	}
	return " "
}

// history is the path of the file of past statements. A prompt works without one, so its errors are ignored.
type history string

func historyFile() history {
	home, err := os.UserHomeDir()
	if err != nil {
		return os.DevNull
	}
	return history(filepath.Join(home, ".hitherto_history"))
}

func (h history) read(editor *liner.State) {
	text, _ := os.ReadFile(string(h))
	_, _ = editor.ReadHistory(strings.NewReader(string(text)))
}

// add saves at once, so that a prompt that is killed loses nothing.
func (h history) add(editor *liner.State, sql string) {
	editor.AppendHistory(sqltext.OneLine(sql) + ";")
	var text strings.Builder
	_, _ = editor.WriteHistory(&text)
	_ = os.WriteFile(string(h), []byte(text.String()), 0o600)
}

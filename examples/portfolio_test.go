package examples_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

func TestPortfolio(t *testing.T) {
	s := newSite(t)
	page := s.open("portfolio")
	hitherto, feeder := hitherto.Path(), filepath.Join(t.TempDir(), "feeder")
	s.run(s.command("go", "build", "-ldflags=-s -w", "-o", feeder, "./portfolio"))
	q1, err := os.ReadFile("portfolio/q1.sql")
	check(t, err)
	page.show("CREATE TABLE")

	// The second starts once the first is in the plan, so that they come in the page's order.
	relay := func(name, written, items string) (*exec.Cmd, string) {
		address := porttest.Address(t)
		page.replace(written, address)
		cmd := s.command(hitherto, "relay", "--config",
			s.machine(name).install("portfolio/"+name+".yaml", "http://127.0.0.1:7420", s.server, written, address))
		start(t, cmd)
		eventually(t, func() error {
			return matches(s.run(s.command(hitherto, "explain", string(q1), "--tolerance", "80")),
				address+`.*`+regexp.QuoteMeta(items))
		})
		return cmd, address
	}
	d1, _ := relay("d1", "127.0.0.1:7421", "prices[S1].price, prices[S3].price")
	_, d2 := relay("d2", "127.0.0.1:7422", "prices[S2].price")
	page.show("explain", "view add", "view show")
	file := page.leaveRunning("watch")
	watched := func() string {
		text, err := os.ReadFile(file)
		check(t, err)
		return string(text)
	}
	// Only the watch has a use for a feed from d2.
	eventually(t, func() error { return matches(metrics(t, d2), `(?m)^hitherto_feeds [1-9]`) })

	exchange := s.command(feeder)
	start(t, exchange)
	eventually(t, func() error {
		if moved := math.Abs(lastWorth(watched()) - 16000); moved > 0 {
			return nil
		}
		return fmt.Errorf("the exchange has not moved the watch:\n%s", watched())
	})
	check(t, exchange.Process.Kill())
	_ = exchange.Wait() // it reports only that it was killed

	// Each jump is far beyond the bound, and beyond any that the exchange could have made.
	jump := func(price int) {
		s.run(s.command(hitherto, "query", fmt.Sprintf("INSERT INTO prices VALUES ('S1', %d, 'exchange')", price)))
		eventually(t, func() error {
			truth, held := lastWorth(s.run(s.command(hitherto, "query", string(q1)))), lastWorth(watched())
			if !(math.Abs(truth-held) <= 80) {
				return fmt.Errorf("the watch has %v, and the server %v", held, truth)
			}
			return nil
		})
	}
	jump(200)
	check(t, d1.Process.Kill())
	jump(300)
}

func metrics(t *testing.T, address string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	check(t, err)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	text, err := io.ReadAll(response.Body)
	check(t, errors.Join(err, response.Body.Close()))
	return string(text)
}

func matches(text, pattern string) error {
	if !regexp.MustCompile(pattern).MatchString(text) {
		return fmt.Errorf("%q is not in:\n%s", pattern, text)
	}
	return nil
}

// lastWorth returns the number in the last table that was printed, or NaN.
func lastWorth(output string) float64 {
	_, after, _ := strings.Cut(output[max(0, strings.LastIndex(output, " worth\n")):], "\n")
	number, _, _ := strings.Cut(after, "\n")
	worth, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil {
		return math.NaN()
	}
	return worth
}

package examples_test

import (
	"os"
	"os/exec"
	"testing"
)

func TestInventory(t *testing.T) {
	const config, survey = "inventory/agent.yaml", "site,count\nnorth,12\n"
	s := newSite(t)
	page := s.open("inventory")
	one, two, three := s.machine("store-1"), s.machine("store-2"), s.machine("store-3")
	original := one.write("/srv/data/survey/2025.csv", survey)
	two.write("/srv/data/backup/survey.csv", survey)
	three.write("/srv/data/survey.csv.tmp", survey)
	for _, m := range []*machine{one, two, three} {
		m.write("/srv/data/README", "Survey data.\n")
		m.report(config)
	}
	page.show("sha256 LIKE")

	check(t, os.Remove(original))
	one.report(config)
	page.show("GROUP BY sha256")
}

func TestCurl(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	newSite(t).open("curl").show("CREATE TABLE", "batch=1", "batch=1", "/v1/streams", "batch=2",
		"/v1/heartbeat", "SELECT")
}

func TestPackagedConfiguration(t *testing.T) {
	s := newSite(t)
	m := s.machine("web-1")
	m.write("/var/log/syslog", "2026-03-15T14:20:05.000001+00:00 web-1 cron[812]: session opened\n")
	m.report("../packaging/agent.yaml")
	check(t, s.answers("SELECT source, app, pid, message FROM syslog", "web-1,cron,812,session opened"))
}

package format_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

func TestZonesAreNamedInAnyCase(t *testing.T) {
	for name, want := range map[string]string{
		"europe/paris": "Europe/Paris", "AMERICA/PORT_OF_SPAIN": "America/Port_of_Spain",
		"utc": "UTC", "Local": "Local",
	} {
		zone, err := format.ParseZone(name)
		if err != nil || zone.String() != want {
			t.Errorf("%s is %v, %v", name, zone, err)
		}
	}
}

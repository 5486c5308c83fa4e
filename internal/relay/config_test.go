package relay_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/relay"
)

func TestReadConfig(t *testing.T) {
	t.Setenv("HITHERTO_SERVER", "")
	t.Setenv("HITHERTO_TOKEN", "secret")
	const hold = "hold:\n  - table: prices\n    column: price\n"
	for text, want := range map[string]string{
		"": "{http://127.0.0.1:7420 secret 127.0.0.1:7421  false   4 []}",
		"server: db:1\nlisten: :0\nurl: https://r\ntoken: t\nfanout: 2\n" + hold +
			"    where: symbol IN ('S1', 'S3')\n    tolerance: 0.5": "{db:1 t :0 https://r false   2 [{prices " +
			"price symbol IN ('S1', 'S3') 0.5}]}",
		"tls_cert: /c\ntls_key: /k": "{http://127.0.0.1:7420 secret 127.0.0.1:7421  false /c /k 4 []}",

		"\nfan_out: 4":              `line 2: unknown key "fan_out"`,
		"tls_cert: c":               "tls_cert and tls_key go together",
		"fanout: 0":                 `line 1: fanout: "0" is not a whole number from 1 up`,
		"listen: 7421":              "line 1: listen: it is not an address",
		"server: ftp://db":          "line 1: server: it is not a URL",
		"hold: prices":              "line 1: hold is a list",
		hold:                        "line 2: a hold needs a table, a column and a tolerance",
		hold + "    tolerance: 1%":  `line 4: tolerance: "1%" is not a number from 0 up`,
		hold + "    tolerance: -1":  `line 4: tolerance: "-1" is not a number from 0 up`,
		hold + "    tolerances: 10": `line 4: unknown key "tolerances"`,
	} {
		path := filepath.Join(t.TempDir(), "relay.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		config, err := relay.ReadConfig(path)
		got := fmt.Sprint(config)
		if err != nil {
			got = strings.TrimPrefix(err.Error(), path)
			got = strings.TrimLeft(got, ": ")
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gave %s\nwant %s", text, got, want)
		}
	}
}

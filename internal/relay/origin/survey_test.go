package origin_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestSurveyGroupsItemsByTheirTrees(t *testing.T) {
	server := startServer(t)
	all, some := server.startRelay(1, prices("", 2)), server.startRelay(1, prices("sector = 'b'", 1))
	want := fmt.Sprintf(
		`"trees":[{"items":["prices[S1].price","prices[S2].price"],"item_count":2,"fed":[{"url":%q,"tolerance":2}]},`+
			`{"items":["prices[S3].price"],"item_count":1,"fed":[{"url":%q,"tolerance":1},{"url":%[1]q,`+
			`"tolerance":2}]}],`+
			`"tree_count":2}`, all.Server, some.Server)
	eventually(t, func() error {
		_, _, got := server.do("GET /v1/relay/trees", "")
		return unless(strings.Contains(got, want), "got %s, want %s", got, want)
	})
}

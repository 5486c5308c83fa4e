package wire_test

import (
	"encoding/json"
	"maps"
	"math"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

// Some of these names are the fields of package coherency. If one changes, so must Version.
func TestMessagesOfVersion1(t *testing.T) {
	relay := wire.Peer{ID: 2, URL: "http://r"}
	const part = `{"Op":0,"Terms":[{"Item":7,"Weight":1,"Offset":0}],"Bound":0.5}`
	parts := []coherency.Part{coherency.Single(7, 0.5)}
	for want, message := range map[string]any{
		`{"epoch":1,"node":2,"parts":[` + part + `]}`: wire.FeedRequest{Epoch: 1, Node: 2, Parts: parts},
		`{"seq":3,"readings":[{"part":0,"value":"NaN","bound":"+Inf"}]}`: wire.Update{
			Seq: 3, Readings: []wire.Reading{{Value: wire.Float(math.NaN()), Bound: wire.Float(math.Inf(1))}},
		},
		`{"epoch":1,"id":3,"revision":4,"links":[{"parent":{"id":2,"url":"http://r"},"backup":{"id":0},"tolerance":1,` +
			`"items":[7]}]}`: wire.Orders{
			Epoch: 1, ID: 3, Revision: 4, Links: []wire.Link{
				{Parent: relay, Standby: new(wire.Peer), Tolerance: 1, Items: []coherency.Item{7}},
			},
		},
		`{"epoch":1,"value":{},"feeds":[{"from":{"id":2,"url":"http://r"},"parts":[` + part +
			`]}],"cells":[{"row":0,"column":0,"scale":-1,` +
			`"parts":[{"feed":0,"part":0}],"combine":{"Op":0,"Polynomial":[{"Coefficient":1,"Factors":[0]}],` +
			`"Terms":null}}]}`: wire.Plan{
			Epoch: 1, Value: []byte("{}"), Feeds: []wire.PlanFeed{{From: relay, Parts: parts}},
			Cells: []wire.Cell{
				{Scale: -1, Parts: []wire.PartRef{{}}, Combine: coherency.Cell{Polynomial: coherency.Variable(0)}},
			},
		},
		`[0,1,2]`: []int{int(coherency.Sum), int(coherency.Min), int(coherency.Max)},
	} {
		got, err := json.Marshal(message)
		if err != nil || string(got) != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestPlansHeader(t *testing.T) {
	want := wire.Avoid{4: 10 * time.Second, 1 << 52: time.Hour}
	got, ok := wire.ParsePlansHeader(want.Header())
	if !ok || !maps.Equal(got, want) {
		t.Errorf("%q gave %v", want.Header(), got)
	}
	for _, header := range []string{"", "2", "1 4", "1 4=-1s", "1 x=1s"} {
		if _, ok := wire.ParsePlansHeader(header); ok {
			t.Errorf("%q asks for plans", header)
		}
	}
}

package logs

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
)

// eventAd is an event as HTCondor writes it with the option JSON. It leaves out an id that is negative.
type eventAd struct {
	EventTypeNumber                  *int
	Cluster, Proc, Subproc           int64
	EventTime, Owner                 string
	ExecuteHost, SlotName            string
	RunRemoteUsage, TotalRemoteUsage string
	TerminatedNormally               bool
	ReturnValue, TerminatedBySignal  *int64
}

var adTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d(?:\.\d+)?)(Z?)$`)

func parseEventAd(raw []byte) (Event, error) {
	ad := eventAd{Cluster: -1, Proc: -1, Subproc: -1}
	// The attributes of a job that come with an event can be of any type.
	err := json.Unmarshal(raw, &ad)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	if err != nil && !isWholeEvent(raw) {
		return Event{}, errCutEvent
	} else if err != nil && !mistyped || ad.EventTypeNumber == nil {
		return Event{}, errNotEvent
	}
	e := Event{
		Code: *ad.EventTypeNumber, Cluster: ad.Cluster, Proc: ad.Proc, Subproc: ad.Subproc,
		Time: ad.EventTime, Message: string(raw), Owner: ad.Owner,
	}
	if m := adTime.FindStringSubmatch(e.Time); m != nil {
		e.Time = timeOfEvent(m[1], m[2], m[3] != "")
	}
	const asText = "Job executing on host: %s\nSlotName: %s\n%s - Run Remote Usage\n%s - Total Remote Usage"
	e.readBody(fmt.Appendf(nil, asText, ad.ExecuteHost, ad.SlotName, ad.RunRemoteUsage, ad.TotalRemoteUsage))
	if e.tellsExit() && ad.TerminatedNormally {
		e.ExitCode = ad.ReturnValue
	} else if e.tellsExit() {
		e.ExitSignal = ad.TerminatedBySignal
	}
	return e, nil
}

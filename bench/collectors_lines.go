package main

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"strconv"
)

// A machine's series are sent as Telegraf would: so many fields to a line, in so many measurements.
const lineFields, lineMeasurements = 10, 10

var lineProtocol = collector{
	name: "line protocol", path: "/write", requests: lineWrites, header: http.Header{},
	count: func(ctx context.Context, h *server) (samples int, err error) {
		for m := 0; m < lineMeasurements && err == nil; m++ {
			var rows int
			err = h.scan(ctx, fmt.Sprintf("SELECT count(usage_%d) FROM device_%d", lineFields-1, m), &rows)
			samples += rows * lineFields
		}
		return samples, err
	},
}

// lineWrites gives each sender some of the machines, and sends 1,000 lines at a time.
func lineWrites(f nodeFleet, sender, senders int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var request []byte
		lines := 0
		for target := range f.scrapes * f.instances {
			scrape, instance := target/f.instances, target%f.instances
			for line := 0; line < len(f.each)/lineFields && instance%senders == sender; line++ {
				request = fmt.Appendf(request, "device_%d,device=nvme%dn1,host=%s,region=eu-west",
					line%lineMeasurements, line/lineMeasurements, f.instance(instance))
				for field, separator := 0, " "; field < lineFields; field, separator = field+1, "," {
					request = fmt.Appendf(request, "%susage_%d=", separator, field)
					value := f.value(scrape, instance, line*lineFields+field)
					request = strconv.AppendFloat(request, value, 'f', -1, 64)
				}
				request = fmt.Appendf(request, " %d\n", f.at(scrape, instance).UnixNano())
				if lines++; lines%1000 != 0 {
					continue
				}
				if !yield(request) {
					return
				}
				request = nil
			}
		}
		yield(request)
	}
}

package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

// nodeFleet is machines whose exporters are scraped every 15 seconds, until now.
type nodeFleet struct {
	seed               uint64
	instances, scrapes int
	began              time.Time
	// each has the series of one machine.
	each []nodeSeries
}

type nodeSeries struct {
	name string
	// labels has those that sort before instance and job, in pairs.
	labels []string
}

const scrapeInterval = 15 * time.Second

// newNodeFleet gives each machine 1,000 series, with names and labels about as long as the node exporter's.
func newNodeFleet(seed uint64, instances, scrapes int) nodeFleet {
	f := nodeFleet{seed: seed, instances: instances, scrapes: scrapes}
	f.began = time.Now().Add(-time.Duration(scrapes) * scrapeInterval)
	add := func(names int, name string, each int, labels func(i int) []string) {
		for n := range names {
			for i := range each {
				f.each = append(f.each, nodeSeries{fmt.Sprintf(name, n), labels(i)})
			}
		}
	}
	add(2, "node_cpu_%d_seconds_total", 128, func(i int) []string {
		return []string{"cpu", fmt.Sprint(i / 8), "duty", fmt.Sprint("mode", i%8)}
	})
	add(18, "node_disk_%d_time_seconds_total", 8, func(i int) []string {
		return []string{"device", fmt.Sprintf("nvme%dn1", i)}
	})
	add(8, "node_filesystem_%d_bytes", 10, func(i int) []string {
		return []string{"device", fmt.Sprint("/dev/sda", i), "directory", fmt.Sprint("/srv/data", i), "fstype", "ext4"}
	})
	add(110, "node_memory_Active_%d_bytes", 1, func(int) []string { return nil })
	add(130, "node_netstat_TcpExt_%d", 1, func(int) []string { return nil })
	add(35, "node_network_receive_%d_total", 8, func(i int) []string {
		return []string{"device", fmt.Sprint("eth", i)}
	})
	return f
}

func (f nodeFleet) series() int  { return f.instances * len(f.each) }
func (f nodeFleet) samples() int { return f.series() * f.scrapes }

func (f nodeFleet) instance(i int) string { return fmt.Sprintf("node-%04d.example.org:9100", i) }

// at returns the time of a scrape. The machines' are spread over the interval.
func (f nodeFleet) at(scrape, instance int) time.Time {
	return f.began.Add(scrapeInterval * time.Duration(scrape*f.instances+instance) / time.Duration(f.instances))
}

// draw returns a number that is the same for a series each time.
func (f nodeFleet) draw(instance, series, salt int) uint64 {
	var source rand.PCG
	source.Seed(f.seed+uint64(salt)<<32, uint64(instance*len(f.each)+series))
	return source.Uint64()
}

// value makes half of the series constant, and of the rest some counters and some gauges.
func (f nodeFleet) value(scrape, instance, series int) float64 {
	own, noise := f.draw(instance, series, 0), f.draw(instance, series, 1+scrape)
	switch level := own >> 40; own >> 8 % 4 {
	case 0:
		return float64(level+1000*uint64(scrape)+noise%1000) / 100
	case 1:
		return float64((level + noise%256) * 4096)
	}
	return float64(own >> 16 % 3)
}

var remoteWrite = collector{
	name: "remote write", path: "/api/v1/write", requests: remoteWrites,
	header: http.Header{"Content-Encoding": {"snappy"}, "Content-Type": {"application/x-protobuf"}},
	count: func(ctx context.Context, h *server) (n int, err error) {
		err = h.scan(ctx, "SELECT count(*) FROM samples", &n)
		return n, err
	},
}

// remoteWrites are a Prometheus's: a shard has some series of each scrape, and sends 2,000 samples at a time.
func remoteWrites(f nodeFleet, shard, shards int) iter.Seq[[]byte] {
	own := make([][]byte, len(f.each))
	for i, s := range f.each {
		own[i] = metrictest.Label("__name__", s.name)
		for pair := range slices.Chunk(s.labels, 2) {
			own[i] = append(own[i], metrictest.Label(pair[0], pair[1])...)
		}
	}
	return func(yield func([]byte) bool) {
		var request []byte
		samples := 0
		for target := range f.scrapes * f.instances {
			scrape, instance := target/f.instances, target%f.instances
			shared := append(metrictest.Label("instance", f.instance(instance)), metrictest.Label("job", "node")...)
			at := metrictest.Varint(2, f.at(scrape, instance).UnixMilli())
			for i := range f.each {
				if f.draw(instance, i, 0)%uint64(shards) != uint64(shard) {
					continue
				}
				sample := metrictest.Bytes(2, metrictest.Double(1, f.value(scrape, instance, i)), at)
				request = protowire.AppendTag(request, 1, protowire.BytesType)
				request = protowire.AppendVarint(request, uint64(len(own[i])+len(shared)+len(sample)))
				request = append(append(append(request, own[i]...), shared...), sample...)
				if samples++; samples%2000 != 0 {
					continue
				}
				if !yield(slices.Clone(snappy.Encode(nil, request))) {
					return
				}
				request = request[:0]
			}
		}
		yield(snappy.Encode(nil, request))
	}
}

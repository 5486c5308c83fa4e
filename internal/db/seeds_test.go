package db_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
)

const defaultSeeds = 3

var seeds = flag.Uint64("seeds", defaultSeeds, "how many seeds each property test tries")

func forSeeds(t *testing.T, test func(*testing.T, *rand.Rand)) {
	parallel(t)
	count := *seeds
	if testing.Short() || backends != nil && count == defaultSeeds {
		count = 1
	}
	for seed := range count {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			parallel(t)
			test(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// Command portfolio is a made-up exchange. Ten times a second, it moves each price by a few cents.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

func main() {
	c := &client.Client{Server: os.Getenv("HITHERTO_SERVER"), Token: os.Getenv("HITHERTO_TOKEN")}
	cents := []int{10_000, 2_500, 4_000}
	for range time.Tick(100 * time.Millisecond) {
		rows := "symbol,price\n"
		for i := range cents {
			cents[i] = max(1, cents[i]+rand.IntN(11)-5)
			rows += fmt.Sprintf("S%d,%.2f\n", i+1, float64(cents[i])/100)
		}
		prices := client.Part{Table: "prices", Format: client.CSV, Body: strings.NewReader(rows)}
		// The next upload replaces all of this one, so one that fails need not be sent again.
		_, err := c.Upload(context.Background(), client.Upload{Source: "exchange", Parts: []client.Part{prices}})
		if err != nil {
			log.Print(err)
		}
	}
}

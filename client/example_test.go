package client_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

func ExampleClient_Upload() {
	c := &client.Client{Server: "http://127.0.0.1:7420"}
	receipt, err := c.Upload(context.Background(), client.Upload{
		Source: "m1", Stream: "probe", Batch: 1, Through: time.Now(),
		Parts: []client.Part{{Table: "activity", Format: client.NDJSON, Body: strings.NewReader(`{"value": "idle"}`)}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored as upload", receipt.Seq)
}

func ExampleClient_Query() {
	c := &client.Client{Server: "http://127.0.0.1:7420"}
	rows, err := c.Query(context.Background(), client.Query{
		SQL: "SELECT mach_id FROM activity WHERE value = $1", Params: []any{"idle"}, MaxStaleness: 5 * time.Minute,
	})
	if err != nil {
		log.Fatal(err)
	}
	for rows.Next() {
		var machine string
		if err := rows.Scan(&machine); err != nil {
			log.Fatal(err)
		}
		fmt.Println(machine)
	}
	summary, err := rows.Summary()
	if err != nil {
		log.Fatal(err)
	}
	for _, late := range summary.Report.Exceptional.Sources {
		fmt.Println(late.Source, "has only reported through", late.Recency)
	}
}

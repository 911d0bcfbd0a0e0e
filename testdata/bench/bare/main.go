// Command bare is the benchmark's floor: net/http with no bridge's duties.
//
//	bare serve PORT   a handler that answers by itself, with no child
//	bare connect URL  posts each line of stdin and prints the reply, with no checks
package main

import (
	"bytes"
	"log"
	"net/http"
	"os"
	"sync"

	"mcp-bridge/testdata/bench/wire"
)

func main() {
	if os.Args[1] == "serve" {
		log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[2], &wire.Server{ToolCount: 1000}))
	}
	r := relay{url: os.Args[2], client: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}}
	r.splitters.New = func() any { return new(wire.Splitter) }
	if err := new(wire.Splitter).Each(os.Stdin, r.pass); err != nil {
		log.Fatal(err)
	}
}

type relay struct {
	url       string
	client    http.Client
	splitters sync.Pool
	printing  sync.Mutex
}

// pass posts requests side by side. It waits for a notification, so that nothing overtakes one.
func (r *relay) pass(message []byte) {
	if wire.Envelope(message, `"id":`) == nil {
		r.post(message)
		return
	}
	go r.post(bytes.Clone(message))
}

func (r *relay) post(message []byte) {
	response, err := r.client.Post(r.url, "application/json", bytes.NewReader(message))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	splitter := r.splitters.Get().(*wire.Splitter)
	defer r.splitters.Put(splitter)
	if err := splitter.Each(response.Body, r.print); err != nil {
		log.Fatal(err)
	}
}

func (r *relay) print(message []byte) {
	r.printing.Lock()
	defer r.printing.Unlock()
	if _, err := os.Stdout.Write(append(message, '\n')); err != nil {
		log.Fatal(err)
	}
}

package main

import (
	"bytes"
	"net"
	"net/url"
	"time"
)

// roundTrip is what a relay adds to each exchange.
const roundTrip = 300 * time.Millisecond

// A relay puts a server on loopback far away. It delays bytes, and does not limit their rate.
type relay struct {
	server string
	// connected holds the time of the first connection since it was last read.
	connected chan time.Time
}

// startRelay puts a relay in front of $URL.
func (h *home) startRelay() (*relay, error) {
	remote, err := url.Parse(h.vars["URL"])
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	h.atClose(func() { listener.Close() })
	r := &relay{server: remote.Host, connected: make(chan time.Time, 1)}
	go r.accept(listener)
	remote.Host = listener.Addr().String()
	h.vars["URL"] = remote.String()
	return r, nil
}

func (r *relay) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		select {
		case r.connected <- time.Now():
		default:
		}
		go r.join(client)
	}
}

func (r *relay) join(client net.Conn) {
	time.Sleep(roundTrip) // The TCP handshake, which loopback has given for nothing.
	server, err := net.Dial("tcp", r.server)
	if err != nil {
		client.Close()
		return
	}
	go carry(server, client)
	carry(client, server)
}

// carry passes on what it reads, and then the close, each half a round trip later.
func carry(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(roundTrip / 2)}
			if err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // The other direction sees a closed connection.
	}
}

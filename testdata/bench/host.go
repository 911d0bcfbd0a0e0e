package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"mcp-bridge/testdata/bench/wire"
)

// A host is a kind of client of the real servers.
type host struct {
	capabilities string
	discovers    bool // it asks server/discover first, and falls back to initialize
}

var (
	plainHost       = host{capabilities: `{}`}
	discoveringHost = host{capabilities: `{}`, discovers: true}
	rootedHost      = host{capabilities: `{"roots":{"listChanged":true}}`}
	capableHost     = host{capabilities: `{"roots":{"listChanged":true},"sampling":{},"elicitation":{}}`}
)

// An entry is a host's conversation with one real server, through the row's bridge. Unlike a
// caller it decodes JSON, since these servers' messages are not the benchmark's own.
type entry struct {
	*process
	server  realServer
	root    string // the folder that it gives as its root
	replies chan hostMessage
	writing sync.Mutex
	tools   int // how many it was shown at first
}

type hostMessage struct {
	ID     json.RawMessage
	Method string
	Result json.RawMessage
	Error  json.RawMessage
}

// openEntry starts the bridge on a real server, and returns when it has listed the tools.
func (h *home) openEntry(client host, server realServer) (*entry, error) {
	p, err := h.spawn(h.serverCommand(server))
	if err != nil {
		return nil, err
	}
	e := &entry{process: p, server: server, root: h.file(rootFolder), replies: make(chan hostMessage, 16)}
	go e.read()
	if err := e.open(client); err != nil {
		return nil, fmt.Errorf("%s: %w", server.command, err)
	}
	return e, nil
}

func (e *entry) open(client host) error {
	if client.discovers {
		_, _ = e.request("server/discover", `{"_meta":{`+modernMeta+`}}`) // A legacy server refuses.
	}
	if _, err := e.request("initialize", `{"protocolVersion":"`+wire.Legacy+`","capabilities":`+client.capabilities+`,"clientInfo":`+clientInfo+`}`); err != nil {
		return err
	}
	e.send(`"method":"notifications/initialized"`)
	result, err := e.request("tools/list", `{}`)
	if err != nil {
		return err
	}
	var list struct{ Tools []struct{} }
	if err := json.Unmarshal(result, &list); err != nil || len(list.Tools) == 0 {
		return fmt.Errorf("no tools in %.300s", result)
	}
	e.tools = len(list.Tools)
	return nil
}

// use makes the server's call, and returns the result.
func (e *entry) use() ([]byte, error) {
	result, err := e.request("tools/call", e.server.call)
	if err != nil {
		return nil, err
	}
	var outcome struct {
		Content []struct{}
		IsError bool
	}
	if err := json.Unmarshal(result, &outcome); err != nil || outcome.IsError || len(outcome.Content) == 0 {
		return nil, fmt.Errorf("%s: the call gave %.300s", e.server.command, result)
	}
	return result, nil
}

func (e *entry) request(method, params string) ([]byte, error) {
	id := fmt.Sprint(nextID())
	e.send(fmt.Sprintf(`"id":%s,"method":%q,"params":%s`, id, method, params))
	r, open := <-e.replies
	switch {
	case !open:
		return nil, errors.New("the bridge closed its stdout")
	case string(r.ID) != id:
		return nil, fmt.Errorf("%s: the reply has id %s, not %s", method, r.ID, id)
	case r.Error != nil:
		return nil, fmt.Errorf("%s: %.300s", method, r.Error)
	}
	return r.Result, nil
}

func (e *entry) send(fields string) {
	e.writing.Lock()
	defer e.writing.Unlock()
	_, _ = fmt.Fprintf(e.stdin, `{"jsonrpc":"2.0",%s}`+"\n", fields) // read sees a bridge that has ended.
}

// read passes replies on, answers the server's requests, and drops its notifications.
func (e *entry) read() {
	defer close(e.replies)
	for decoder := json.NewDecoder(e.stdout); ; {
		var m hostMessage
		if decoder.Decode(&m) != nil {
			return
		}
		switch {
		case m.Method == "":
			e.replies <- m
		case m.Method == "roots/list":
			e.send(fmt.Sprintf(`"id":%s,"result":{"roots":[{"uri":%q}]}`, m.ID, "file://"+e.root))
		case m.ID != nil:
			e.send(fmt.Sprintf(`"id":%s,"error":{"code":-32601,"message":"no such method"}`, m.ID))
		}
	}
}

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"mcp-bridge/testdata/bench/wire"
)

// The client declares that it can be asked, as real ones do; that is the bridge's costlier path.
const (
	capabilities = `{"elicitation":{}}`
	clientInfo   = `{"name":"bench","version":"1"}`
	modernMeta   = `"io.modelcontextprotocol/protocolVersion":"` + wire.Modern + `","io.modelcontextprotocol/clientCapabilities":` +
		capabilities + `,"io.modelcontextprotocol/clientInfo":` + clientInfo
	accept = `{"action":"accept","content":{}}`
)

var (
	lastID      atomic.Int64
	questionKey = regexp.MustCompile(`"inputRequests":\{("[^"]*")`)
)

// A caller makes one request at a time, and checks each reply.
type caller struct {
	row        *row
	link, side link // side answers questions while link waits
	text       []byte
}

// open does the legacy handshake, or asks a modern server about itself.
func (c *caller) open() error {
	method, params := "initialize", `"protocolVersion":"`+wire.Legacy+`","capabilities":`+capabilities+`,"clientInfo":`+clientInfo
	if c.row.modernClient {
		method, params = "server/discover", ""
	}
	_, err := c.request(c.message(nextID(), method, "", params), func(reply []byte) bool { return bytes.Contains(reply, []byte(`"capabilities"`)) })
	if err != nil || c.row.modernClient {
		return err
	}
	return c.link.exchange(outgoing{body: net.Buffers{[]byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)}}, ignore)
}

func nextID() int { return int(lastID.Add(1)) }

func ignore([]byte) bool { return false }

func (c *caller) listTools(count int) (time.Duration, error) {
	return c.request(c.message(nextID(), "tools/list", "", ""), func(reply []byte) bool {
		return bytes.Count(reply, []byte(`"inputSchema"`)) == count
	})
}

func (c *caller) listAllTools() error {
	_, err := c.listTools(len(wire.Tools))
	return err
}

func (c *caller) callOnce() error {
	_, err := c.call("small")
	return err
}

// call runs a tool, and returns the time to the last byte of its result. The result must hold the
// call's own tag, and then the tool's whole payload.
func (c *caller) call(name string) (time.Duration, error) {
	id, tool := nextID(), wire.Tools[name]
	tag := name + "#" + strconv.Itoa(id) + "#"
	retry := ""
	check := func(reply []byte) bool {
		if _, rest, found := bytes.Cut(reply, []byte(tag)); found {
			return tool.Gives.Starts(rest)
		}
		retry = retryFields(reply)
		return retry != ""
	}
	took, err := c.request(c.toolCall(id, name, tag, ""), check)
	if err != nil || retry == "" {
		return took, err
	}
	fields := retry
	retry = ""
	more, err := c.request(c.toolCall(nextID(), name, tag, fields), func(reply []byte) bool { return check(reply) && retry == "" })
	return took + more, err
}

// retryFields returns the params that answer an input_required result, or "" for any other reply.
func retryFields(reply []byte) string {
	key := questionKey.FindSubmatch(reply)
	if key == nil {
		return ""
	}
	fields := fmt.Sprintf(`"inputResponses":{%s:%s},`, key[1], accept)
	if state := wire.Field(reply, `"requestState":`); state != nil {
		fields += fmt.Sprintf(`"requestState":%s,`, state)
	}
	return fields
}

func (c *caller) toolCall(id int, name, tag, retry string) outgoing {
	arguments := `{"tag":"` + tag + `"`
	if c.row.idempotent {
		arguments += `,"idempotency_key":"` + tag + `"`
	}
	if takes := wire.Tools[name].Takes; takes.Bytes != nil {
		m := c.message(id, "tools/call", name, `"name":"`+name+`","arguments":`+arguments+`,"content":[{"text":"`)
		m.body = net.Buffers{bytes.TrimSuffix(m.body[0], []byte("}}")), takes.Bytes(), []byte("}}}")}
		return m
	}
	if c.row.searching {
		name, arguments = "call_tool", `{"name":"`+name+`","arguments":`+arguments+`}`
	}
	return c.message(id, "tools/call", name, retry+`"name":"`+name+`","arguments":`+arguments+`}`)
}

// message builds a request from the fields of its params. It is valid until the next is built.
func (c *caller) message(id int, method, name, fields string) outgoing {
	number, meta := strconv.Itoa(id), ""
	if c.row.modernClient {
		meta = modernMeta
	}
	if name == "progress" {
		meta = join(`"progressToken":`+number, meta)
	}
	c.text = appendAll(c.text[:0], `{"jsonrpc":"2.0","id":`, number, `,"method":"`, method, `","params":{`)
	if meta != "" {
		c.text = appendAll(c.text, `"_meta":{`, meta, "}")
		if fields != "" {
			c.text = append(c.text, ',')
		}
	}
	c.text = appendAll(c.text, fields, "}}")
	return outgoing{id: id, method: method, name: name, body: net.Buffers{c.text}}
}

func join(field, more string) string {
	if more == "" {
		return field
	}
	return field + "," + more
}

// request sends m and answers the server's questions. The clock stops before the reply is checked.
func (c *caller) request(m outgoing, right func(reply []byte) bool) (took time.Duration, wrong error) {
	progress, start := 0, time.Now()
	err := c.link.exchange(m, func(message []byte) bool {
		id := wire.Envelope(message, `"id":`)
		switch {
		case id == nil:
			progress++
			return false
		case isQuestion(message):
			wrong = c.side.exchange(outgoing{body: net.Buffers{fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, accept)}}, ignore)
			return false
		}
		took = time.Since(start)
		if string(id) != strconv.Itoa(m.id) || !right(message) {
			wrong = fmt.Errorf("%s %s: wrong reply of %d bytes: %.300s", m.method, m.name, len(message), message)
		} else if m.name == "progress" && progress != wire.ProgressSteps {
			wrong = fmt.Errorf("got %d of %d progress notifications", progress, wire.ProgressSteps)
		}
		return true
	})
	return took, cmp.Or(err, wrong)
}

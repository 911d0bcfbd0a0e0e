package wire

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The revision of each era that the benchmark speaks.
const (
	Legacy = "2025-11-25"
	Modern = "2026-07-28"
)

// An Output takes what a server says about one request. Each call is one message, in parts.
type Output interface {
	// Send sends a message ahead of the response. With no parts it only asks for an event stream.
	Send(parts ...[]byte)
	Respond(status int, parts ...[]byte)
}

// A Server answers in one era. Its zero value is a legacy server with only the named Tools.
type Server struct {
	Modern    bool
	ToolCount int // the list of tools is padded to this length

	list      []byte
	listOnce  sync.Once
	questions sync.Map // a question's id to the func() that finishes its call
}

const (
	identity = `{"name":"echo","version":"1"}`
	question = `"method":"elicitation/create","params":{"message":"go on?","requestedSchema":{"type":"object","properties":{}}}`
	caching  = `"ttlMs":0,"cacheScope":"private",`
)

// Handle takes one message, and reports whether it is a request.
func (s *Server) Handle(message []byte, out Output) bool {
	id, method := Envelope(message, `"id":`), Envelope(message, `"method":`)
	if method == nil {
		if finish, ok := s.questions.LoadAndDelete(string(id)); ok {
			finish.(func())()
		}
	}
	if id == nil || method == nil {
		return false
	}
	switch {
	case string(method) == `"tools/call"`:
		s.call(id, message, out)
	case string(method) == `"tools/list"`:
		s.listOnce.Do(s.makeList)
		out.Respond(http.StatusOK, s.opening(id), s.list)
	case string(method) == `"server/discover"` && s.Modern:
		out.Respond(http.StatusOK, s.opening(id), []byte(caching+`"supportedVersions":["`+Modern+
			`"],"capabilities":{"tools":{}},"_meta":{"io.modelcontextprotocol/serverInfo":`+identity+`}}}`))
	case string(method) == `"initialize"` && s.Modern:
		refuse(out, id, -32022, `"unsupported version","data":{"supported":["`+Modern+`"],"requested":"`+Legacy+`"}`)
	case string(method) == `"initialize"`:
		out.Respond(http.StatusOK, s.opening(id), fmt.Appendf(nil, `"protocolVersion":%s,"capabilities":{"tools":{"listChanged":true}},"serverInfo":%s}}`,
			Field(message, `"protocolVersion":`), identity))
	case string(method) == `"ping"`:
		out.Respond(http.StatusOK, s.opening(id), []byte("}}"))
	default:
		refuse(out, id, -32601, `"no such method"`)
	}
	return true
}

func refuse(out Output, id []byte, code int, message string) {
	out.Respond(http.StatusBadRequest, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, message))
}

// opening returns a response up to the first field of its result. A nil id is left out.
func (s *Server) opening(id []byte) []byte {
	text := append(make([]byte, 0, 160), `{"jsonrpc":"2.0",`...)
	if id != nil {
		text = append(append(append(text, `"id":`...), id...), ',')
	}
	text = append(text, `"result":{`...)
	if s.Modern {
		text = append(text, `"resultType":"complete",`...)
	}
	return text
}

// call answers with the call's tag, "TOOL#NUMBER#", and then the tool's payload.
func (s *Server) call(id, message []byte, out Output) {
	tag := bytes.Trim(Field(message, `"tag":`), `"`)
	name, _, _ := bytes.Cut(tag, []byte("#"))
	tool, known := Tools[string(name)]
	if !known || tool.Takes.Bytes != nil && !tool.Takes.Starts(after(message, `"text":"`)) {
		refuse(out, id, -32602, `"the arguments were changed"`)
		return
	}
	opening, closing := s.opening(id), []byte("}}")
	if string(name) == "id-last" { // As the TypeScript SDK writes it.
		opening, closing = s.opening(nil), fmt.Appendf(nil, `},"id":%s}`, id)
	}
	opening = append(append(opening, `"content":[{"type":"text","text":"`...), tag...)
	switch string(name) {
	case "sse":
		out.Send()
	case "progress":
		token := Field(message, `"progressToken":`)
		for step := range ProgressSteps {
			out.Send(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`, token, step+1))
		}
	case "ask":
		if !s.Modern {
			s.questions.Store(`"`+string(tag)+`"`, func() { out.Respond(http.StatusOK, opening, tool.Gives.Bytes(), closing) })
			out.Send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":"%s",%s}`, tag, question))
			return
		}
		if !bytes.Contains(message, []byte(`"accept"`)) {
			out.Respond(http.StatusOK, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"input_required","inputRequests":{"q":{%s}}}}`, id, question))
			return
		}
	}
	out.Respond(http.StatusOK, opening, tool.Gives.Bytes(), closing)
}

func after(message []byte, key string) []byte {
	_, rest, _ := bytes.Cut(message, []byte(key))
	return rest
}

func (s *Server) makeList() {
	names := slices.Sorted(maps.Keys(Tools))
	for len(names) < s.ToolCount {
		names = append(names, fmt.Sprint("spare-", len(names)))
	}
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"name":%q,"description":"Returns the prepared result named %[1]s, after the tag of the call.",`+
			`"inputSchema":{"type":"object","properties":{"tag":{"type":"string","description":"Tells the calls apart."}},"required":["tag"]},`+
			`"annotations":{"readOnlyHint":true}}`, name)
	}
	if s.Modern {
		s.list = []byte(caching)
	}
	s.list = append(s.list, `"tools":[`+strings.Join(names, ",")+`]}}`...)
}

// ServeHTTP answers as a stateless server does, with no session. A legacy one holds a listening
// stream open, and says nothing on it.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && !s.Modern && strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
		(&handlerOutput{w: w}).Send()
		<-r.Context().Done()
		return
	}
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	var body bytes.Buffer
	body.Grow(int(max(0, r.ContentLength)) + bytes.MinRead)
	if _, err := body.ReadFrom(r.Body); err != nil {
		return
	}
	out := &handlerOutput{w: w, responded: make(chan struct{})}
	switch {
	case s.Modern && lacksModernHeaders(r.Header, body.Bytes()):
		refuse(out, Envelope(body.Bytes(), `"id":`), -32020, `"the headers do not match the body"`)
	case s.Handle(body.Bytes(), out):
		<-out.responded // A call that has asked a question is finished by the request with the answer.
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

// lacksModernHeaders reports a modern request that a real server would refuse for its headers.
func lacksModernHeaders(header http.Header, message []byte) bool {
	method := string(bytes.Trim(Envelope(message, `"method":`), `"`))
	if Envelope(message, `"id":`) == nil || method == "initialize" {
		return false
	}
	return header.Get("Mcp-Protocol-Version") != Modern || header.Get("Mcp-Method") != method ||
		method == "tools/call" && header.Get("Mcp-Name") == ""
}

type handlerOutput struct {
	w         http.ResponseWriter
	responded chan struct{}

	mu        sync.Mutex
	streaming bool
}

func (o *handlerOutput) Send(parts ...[]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.streaming = true
	o.w.Header().Set("Content-Type", "text/event-stream")
	o.write(event(parts))
	o.w.(http.Flusher).Flush()
}

func (o *handlerOutput) Respond(status int, parts ...[]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer close(o.responded)
	if o.streaming {
		o.write(event(parts))
		return
	}
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	o.w.Header().Set("Content-Type", "application/json")
	o.w.Header().Set("Content-Length", strconv.Itoa(length))
	o.w.WriteHeader(status)
	o.write(parts)
}

func (o *handlerOutput) write(parts [][]byte) {
	for _, part := range parts {
		_, _ = o.w.Write(part) // The client reports a reply that is cut short.
	}
}

// event frames a message for an event stream; no message gives a comment.
func event(parts [][]byte) [][]byte {
	if len(parts) == 0 {
		return [][]byte{[]byte(":\n\n")}
	}
	return slices.Concat([][]byte{[]byte("data: ")}, parts, [][]byte{[]byte("\n\n")})
}

package kit

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Token is the bearer token of each Server, unless the test sets MCP_BRIDGE_TOKEN.
const Token = "kit-token-8f2c1d7e5b3a9046"

var printedURL = regexp.MustCompile(`http://(127\.0\.0\.1|\[::1\]|localhost):\d+[\w/.-]*/mcp`)

// A Server is a running "mcp-bridge serve".
type Server struct {
	*Process
	URL  string
	HTTP *http.Client
}

// Serve starts "mcp-bridge serve ARGS", on a free port unless ARGS choose one, and waits for its
// URL. Leading NAME=VALUE arguments set variables.
func Serve(t testing.TB, args ...string) *Server {
	t.Helper()
	variables, args := splitVariables(args)
	if !slices.Contains(args, "--port") && !slices.Contains(args, "--listen") {
		args = append([]string{"--port", "0"}, args...)
	}
	cmd := Command(t, slices.Concat([]string{"MCP_BRIDGE_TOKEN=" + Token}, variables, []string{"serve"}, args)...)
	s := &Server{Process: Launch(t, cmd), HTTP: &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 64},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	t.Cleanup(s.HTTP.CloseIdleConnections)
	s.await("the URL", func() bool {
		s.URL = printedURL.FindString(s.Stderr())
		return s.URL != ""
	})
	return s
}

// Dial returns a client that has sent nothing yet: call Open.
func (s *Server) Dial(era Era) *Client {
	c := newClient(s.t, era)
	c.Header = http.Header{"Authorization": {"Bearer " + Token}}
	c.send = func(ctx context.Context, message string) {
		fields := JSON(message).Fields()
		if fields["id"] != "" && fields["method"] != "" {
			go s.deliver(ctx, c, message, fields["id"])
		} else {
			s.deliver(ctx, c, message, "") // Waiting keeps a notification ahead of what follows it.
		}
	}
	return c
}

// deliver posts a message. If a request gets no JSON-RPC answer, it makes one up with the code
// NoAnswer, so that the test sees the HTTP failure at once.
func (s *Server) deliver(ctx context.Context, c *Client, message string, id JSON) {
	resp, err := s.HTTP.Do(s.NewRequest(c, http.MethodPost, message).WithContext(ctx))
	if err == nil {
		defer resp.Body.Close()
		if session := resp.Header.Get("Mcp-Session-Id"); session != "" && c.Session == "" {
			c.Session = session
		}
		err = fmt.Errorf("HTTP %s: %s", resp.Status, ReadMessages(resp, c.receive))
	}
	c.mu.Lock()
	_, unanswered := c.pending[id]
	c.mu.Unlock()
	if unanswered && ctx.Err() == nil {
		c.receive(JSON(fmt.Sprintf(`{"id":%s,"error":{"code":%d,"message":%s}}`, string(id), NoAnswer, Quote(err.Error()))))
	}
}

// NoAnswer is the kit's own error code for a POST that ended with no response to its request.
const NoAnswer = 999_999

// NewRequest returns the HTTP request that c would send, for a test to alter.
func (s *Server) NewRequest(c *Client, method, body string) *http.Request {
	req, _ := http.NewRequestWithContext(c.ctx, method, s.URL, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if c.Era == Modern {
		m := decode[struct {
			Method string
			Params struct{ Name, URI string }
		}](JSON(body))
		req.Header.Set("Mcp-Protocol-Version", c.Revision)
		req.Header.Set("Mcp-Method", m.Method)
		if name := cmp.Or(m.Params.Name, m.Params.URI); name != "" {
			req.Header.Set("Mcp-Name", name)
		}
	} else if c.Session != "" {
		req.Header.Set("Mcp-Session-Id", c.Session)
		if c.Revision >= "2025-06-18" {
			req.Header.Set("Mcp-Protocol-Version", c.Revision)
		}
	}
	for name, values := range c.Header {
		req.Header[name] = values
	}
	return req
}

// A Reply is a whole HTTP response.
type Reply struct {
	Status   int
	Header   http.Header
	Messages []JSON // from JSON or an event stream
	Last     JSON   // the last of them
	Body     string // of any other type
}

// Do sends a request and reads the response to its end.
func (s *Server) Do(req *http.Request) Reply {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(req.Context(), Patience)
	defer cancel()
	resp, err := s.HTTP.Do(req.WithContext(ctx))
	if err != nil {
		s.t.Errorf("%s: %v", req.Method, err)
		return Reply{}
	}
	defer resp.Body.Close()
	r := Reply{Status: resp.StatusCode, Header: resp.Header}
	r.Body = ReadMessages(resp, func(m JSON) { r.Messages, r.Last = append(r.Messages, m), m })
	return r
}

// Post sends any body with c's headers. Further headers are pairs of name and value; an empty value
// removes the header.
func (s *Server) Post(c *Client, body string, headers ...string) Reply {
	s.t.Helper()
	req := s.NewRequest(c, http.MethodPost, body)
	for pair := range slices.Chunk(headers, 2) {
		if req.Header.Del(pair[0]); pair[1] != "" {
			req.Header.Set(pair[0], pair[1])
		}
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return s.Do(req)
}

// Stream opens the GET stream of c's session. Its messages show in c.Received, and the channel is
// closed when it ends.
func (s *Server) Stream(c *Client) <-chan struct{} {
	s.t.Helper()
	resp, err := s.HTTP.Do(s.NewRequest(c, http.MethodGet, ""))
	if err != nil || resp.StatusCode != http.StatusOK {
		s.t.Fatalf("GET: %v, %v", resp, err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer resp.Body.Close()
		ReadMessages(resp, c.receive)
	}()
	return ended
}

// ReadMessages passes on each message of a response, and returns a body that holds none.
func ReadMessages(resp *http.Response, each func(JSON)) (other string) {
	kind := resp.Header.Get("Content-Type")
	if !strings.HasPrefix(kind, "text/event-stream") {
		body, err := io.ReadAll(resp.Body)
		if err != nil || len(body) == 0 || !strings.HasPrefix(kind, "application/json") {
			return string(body)
		}
		each(JSON(strings.TrimSpace(string(body))))
		return ""
	}
	for lines := bufio.NewReader(resp.Body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return ""
		}
		if data, ok := strings.CutPrefix(line, "data:"); ok && strings.TrimSpace(data) != "" {
			each(JSON(strings.TrimSpace(data)))
		}
	}
}

package trace

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

// maxSessions bounds how many sessions are remembered, since most end without a DELETE. A session that
// was forgotten but is still in use gets a new number for each request.
const maxSessions = 1 << 14

// forRequest returns c for one HTTP request and its reply.
func (c Conversation) forRequest(method string) Conversation {
	c.exchange, c.method = c.file.exchanges.Add(1), method
	return c
}

// reply traces the status, and returns the tap for the body.
func (c Conversation) reply(status int, h http.Header, outgoing bool) *tap {
	c.status = status
	body := &tap{line: line{Conversation: c, outgoing: outgoing}}
	body.length, _ = strconv.ParseInt(h.Get("Content-Length"), 10, 64) // or else 0, which no message has
	if strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "text/event-stream") {
		body.cut = cutEvents
	}
	c.file.add(body.line)
	return body
}

type markKey struct{}

type mark struct {
	*Conversation
	secrets []string
}

// Mark makes the HTTP requests under ctx part of c. [File.Transport] traces no others. secrets returns
// the secrets that all those requests carry, other than a token and cookies.
func (c *Conversation) Mark(ctx context.Context, secrets func() []string) context.Context {
	if c == nil {
		return ctx
	}
	return context.WithValue(ctx, markKey{}, mark{c, secrets()})
}

// Transport traces the marked requests that go through next. It must be below the sign-in, so that it
// sees each 401 and each repeat. The sign-in's own requests have no mark.
func (f *File) Transport(next http.RoundTripper) http.RoundTripper {
	if f == nil {
		return next
	}
	return transport{next}
}

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	m, marked := req.Context().Value(markKey{}).(mark)
	if !marked {
		return t.next.RoundTrip(req)
	}
	c := m.forRequest(req.Method)
	m.hide(req, nil)
	sent := line{Conversation: c, outgoing: true}
	if req.GetBody != nil {
		body, _ := req.GetBody() // our bodies are in memory, so this cannot fail
		var text strings.Builder
		_, _ = io.Copy(&text, body)
		sent.text = text.String()
	}
	c.file.add(sent)
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		c.file.add(line{Conversation: c, failure: err.Error()})
		return nil, err
	}
	m.hide(resp.Request, resp.Cookies()) // resp.Request also has the cookies that next added
	resp.Body = &tappedReader{resp.Body, c.reply(resp.StatusCode, resp.Header, false)}
	return resp, nil
}

func (m mark) hide(req *http.Request, newCookies []*http.Cookie) {
	_, password, _ := req.BasicAuth()
	secrets := slices.Concat(m.secrets, req.Header["Authorization"], []string{password})
	for _, cookie := range slices.Concat(req.Cookies(), newCookies) {
		secrets = append(secrets, cookie.Value)
	}
	m.file.Hide(secrets...)
}

// Handler traces the requests to next. If next refuses a request without reading it, only the reply is
// traced.
func (f *File) Handler(next http.Handler) http.Handler {
	if f == nil {
		return next
	}
	return &handler{file: f, next: next, sessions: bounded.New[string, *Conversation](bounded.Forever, maxSessions*bounded.EntrySize)}
}

type handler struct {
	file     *File
	next     http.Handler
	sessions *bounded.Map[string, *Conversation] // by Mcp-Session-Id
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conversation, known := h.sessions.Get(r.Header.Get(framing.HeaderSession))
	if !known {
		conversation = h.file.Client()
	}
	c := conversation.forRequest(r.Method)
	request := &tap{line: line{Conversation: c}, length: r.ContentLength}
	traced := r.WithContext(r.Context()) // a copy, since net/http relies on the type of the original's Body
	traced.Body = &tappedReader{r.Body, request}
	reply := &tappedResponse{ResponseWriter: w}
	reply.begin = func(status int) *tap {
		request.end()
		if session := w.Header().Get(framing.HeaderSession); session != "" {
			h.sessions.Put(session, conversation, 0)
		}
		return c.reply(status, w.Header(), true)
	}
	h.next.ServeHTTP(reply, traced)
	if reply.body != nil {
		reply.body.end()
	}
}

type tappedResponse struct {
	http.ResponseWriter
	begin func(status int) *tap
	body  *tap // nil until the status is known
}

// Unwrap is for [http.ResponseController].
func (w *tappedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *tappedResponse) WriteHeader(status int) {
	w.body = w.begin(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *tappedResponse) Write(p []byte) (int, error) {
	if w.body == nil {
		w.WriteHeader(http.StatusOK)
	}
	_, _ = w.body.Write(p) // which cannot fail
	return w.ResponseWriter.Write(p)
}

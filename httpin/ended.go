package httpin

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// maxEnded is how many ended sessions are remembered.
const maxEnded = 256

// refuseEnded answers a batch, or else m. Its session s has ended, or is nil if it is unknown. A 404
// tells the client that it may start over and send it again. A host does that in silence, so a tool
// call that counts on the session's state is told of the loss instead: it would run on a blank server.
func (e *Endpoint) refuseEnded(reply *stream, r *http.Request, s *session, m framing.Message, batch string) {
	requests := []framing.Message{m}
	var responses []framing.JSON
	if batch != "" {
		requests, responses = splitBatch(batch)
	}
	lost := e.lostState(r, s, requests)
	if lost == nil {
		// This is plain text: with a JSON-RPC body, some clients would not start over.
		http.Error(reply.w, "mcp-bridge: session not found; send initialize to start a new one", http.StatusNotFound)
		return
	}
	for _, req := range requests {
		resp := framing.NewError(req.ID(), framing.Errorf(framing.CodeUnavailable, "the session has ended, so this request was not run"))
		if isToolCall(req) {
			resp = framing.ToolError(req, lost)
		}
		responses = append(responses, framing.JSON(resp.String()))
	}
	body := responses[0]
	if batch != "" {
		body = framing.Array(responses...)
	}
	reply.finish(http.StatusOK, strings.NewReader(string(body)), len(body))
}

// splitBatch returns the requests of a batch, and the errors for what is no message.
func splitBatch(batch string) (requests []framing.Message, rejections []framing.JSON) {
	for m, err := range framing.ParseAll(batch) {
		if bad, isBad := errors.AsType[*framing.BadMessage](err); isBad {
			rejections = append(rejections, framing.JSON(new(bridge.ClientEnd).Reject(bad).String()))
		} else if m.IsRequest() {
			requests = append(requests, m)
		}
	}
	return requests, rejections
}

func isToolCall(m framing.Message) bool { return m.IsRequest() && m.Method() == framing.CallTool }

// lostState returns the error for the tool calls among requests, if they count on the state of s.
func (e *Endpoint) lostState(r *http.Request, s *session, requests []framing.Message) error {
	i := slices.IndexFunc(requests, isToolCall)
	if i < 0 || s == nil || !wait.ClosedWithin(s.conn.Done(), time.Second) { // it is closed right after it has ended
		return nil
	}
	_, err := e.call(r.Context(), s.conn, requests[i], bridge.Nobody) // which runs nothing any more
	if err != nil && framing.CodeOf(err) == framing.CodeStateLost {
		return err
	}
	return nil
}

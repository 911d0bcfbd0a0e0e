package httpin

import (
	"net/http"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// maxEnded is how many ended sessions are remembered.
const maxEnded = 256

// refuseEnded answers m, whose session s has ended, or is nil if it is unknown. A 404 tells the client
// that it may start over and send m again. A host does that in silence, so a tool call that counts on
// the session's state is told of the loss instead: it would run on a blank server.
func (e *Endpoint) refuseEnded(reply *stream, r *http.Request, s *session, m framing.Message) {
	isToolCall := m.IsRequest() && m.Method() == framing.CallTool
	if isToolCall && s != nil && wait.ClosedWithin(s.conn.Done(), time.Second) { // it is closed right after it has ended
		resp, err := e.call(r.Context(), s.conn, m, bridge.Nobody) // which runs nothing any more
		if err != nil && framing.CodeOf(err) == framing.CodeStateLost {
			reply.finish(http.StatusOK, resp, resp.Len())
			return
		}
	}
	// This is plain text: with a JSON-RPC body, some clients would not start over.
	http.Error(reply.w, "mcp-bridge: session not found; send initialize to start a new one", http.StatusNotFound)
}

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

// lostState returns the answer to a tool call that counts on the state of an ended session, if
// this is one. After a 404 a host would start over in silence, and run the call on a blank server.
func (e *Endpoint) lostState(r *http.Request, req framing.Message) (resp framing.Message, lost bool) {
	if !req.IsRequest() || req.Method() != framing.CallTool {
		return resp, false
	}
	s := e.find(r)
	if s == nil || !s.ended() || !wait.ClosedWithin(s.conn.Done(), time.Second) { // it is closed right after it has ended
		return resp, false
	}
	resp, err := e.call(r.Context(), s.conn, req, bridge.Nobody) // which runs nothing any more
	return resp, err != nil && framing.CodeOf(err) == framing.CodeStateLost
}

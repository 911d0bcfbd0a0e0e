package guard

import (
	"errors"

	"mcp-bridge/framing"
)

// refusal returns the error for a call that is not allowed.
func refusal(format string, args ...any) error {
	return framing.Errorf(framing.CodeRefused, format, args...)
}

// advice is a refusal that the model can act on. MCP wants such a refusal sent as a tool error,
// because clients need not show protocol errors to a model.
type advice struct{ error }

func (a advice) Unwrap() error { return a.error }

func advise(format string, args ...any) error { return advice{refusal(format, args...)} }

// errWithheld marks a refusal that came after the tool ran.
var errWithheld = errors.New("the tool ran, but the result is withheld")

func withheld(format string, args ...any) error {
	return refusal("%w: "+format, append([]any{errWithheld}, args...)...)
}

// asksForRetry reports whether resp is a protocol error that is sent before the tool runs, and tells
// the client what to put right. Each code means that in one era only; in the other era it is a
// server's own code.
func asksForRetry(req, resp framing.Message) bool {
	switch resp.Code() {
	case framing.CodeHeaderMismatch, framing.CodeMissingCapability, framing.CodeUnsupportedVersion:
		return req.IsModern()
	case framing.CodeURLRequired:
		return !req.IsModern()
	}
	return false
}

func toolName(req framing.Message) string { return req.Get("name").Text() }

func arguments(req framing.Message) framing.JSON { return req.Get("arguments").Or("{}") }

package framing

import (
	"errors"
	"fmt"
)

// Error codes of JSON-RPC and MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeResourceNotFound   = -32002 // legacy only
	CodeURLRequired        = -32042 // legacy only
)

// The bridge's own codes lie outside the reserved range, as MCP asks.
const (
	CodeUnavailable = -31000 // the other side is gone or cannot be reached
	CodeTimeout     = -31001
	CodeOverloaded  = -31002
	CodeTooLarge    = -31003
	CodeRefused     = -31004 // by a guard, or for want of a safe recipient
	CodeStateLost   = -31005 // a tool call gets it as the tool's error, since the model has to read it
	CodeToolChanged = -31006 // also sent as the tool's error; Data is the new definition, if the client may see it
)

// An Outcome says what became of a request that has no response.
type Outcome int

const (
	// MayHaveRun means that the server may have done the work. It is the zero value, so a request is
	// sent again only where the code has established that it did not run.
	MayHaveRun Outcome = iota

	// Rejected means that the server turned the request down without a JSON-RPC answer: by exiting, or
	// with an HTTP status such as 400. That is evidence of its era, but the request may have run.
	Rejected

	// Unreached means that the request did not get to the server, because the way there failed.
	Unreached

	// NotRun means that the request was held back or turned away before any work.
	NotRun
)

// An Error is any failure of the bridge's own: on a command line, or in place of a response.
// It is immutable: the With methods return an edited copy.
type Error struct {
	Err     error   // the cause, as one lower-case line
	Code    int     // of JSON-RPC
	Data    JSON    // for the response's "data"; optional
	Hint    string  // the next step; optional
	Outcome Outcome // whether the request ran
	Denied  bool    // the server refused access, with HTTP 401 or 403
}

// Error returns the cause without the hint, so that the hint cannot end up inside another text. See
// [Describe].
func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Wrap returns err as an Error, with the code, hint and outcome of any Error inside it.
func Wrap(err error) *Error {
	wrapped := Error{Code: CodeInternal}
	if inner, ok := errors.AsType[*Error](err); ok {
		wrapped = *inner
	}
	wrapped.Err = err
	return &wrapped
}

// Failf is fmt.Errorf for a failure that needs a hint or an outcome, but no code.
func Failf(format string, args ...any) *Error { return Wrap(fmt.Errorf(format, args...)) }

// Errorf is fmt.Errorf with a JSON-RPC code. A cause given with %w passes on its hint and outcome.
func Errorf(code int, format string, args ...any) *Error {
	e := Failf(format, args...)
	e.Code, e.Data = code, ""
	return e
}

// WithHint sets the next step for the user, formatted as by fmt.Sprintf.
func (e Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return &e
}

// WithOutcome says whether the request ran.
func (e Error) WithOutcome(outcome Outcome) *Error {
	e.Outcome = outcome
	return &e
}

// AsDenied marks the error as a server's refusal of access. Such a request did not run.
func (e Error) AsDenied() *Error {
	e.Denied, e.Outcome = true, NotRun
	return &e
}

// IsDenied reports whether the server refused access to the request that failed with err.
func IsDenied(err error) bool { return Wrap(err).Denied }

// CodeOf returns the JSON-RPC code for err.
func CodeOf(err error) int { return Wrap(err).Code }

// HintOf returns the next step for err, or "".
func HintOf(err error) string { return Wrap(err).Hint }

// OutcomeOf returns what became of the request that failed with err.
func OutcomeOf(err error) Outcome { return Wrap(err).Outcome }

// DidNotRun reports whether the request that failed with err certainly did not run. Only then may it
// be sent again.
func DidNotRun(err error) bool {
	outcome := OutcomeOf(err)
	return outcome == Unreached || outcome == NotRun
}

// NotSent returns cause as the error of a request that never went out.
func NotSent(cause error) error {
	if DidNotRun(cause) {
		return cause
	}
	return Wrap(cause).WithOutcome(NotRun)
}

// Describe returns err for a person: its cause, and its hint on a second line.
func Describe(err error) string {
	if hint := HintOf(err); hint != "" {
		return err.Error() + "\nhint: " + hint
	}
	return err.Error()
}

// NewError returns the response that reports one of the bridge's own errors.
func NewError(id JSON, err error) Message {
	e := Wrap(err)
	body := Object("code", Int(int64(e.Code)), "message", Quote("mcp-bridge: "+Describe(e)), "data", e.Data)
	return newMessage(id.Or("null"), "", "error", body)
}

// ToolError is like NewError, but returns a tool's result with isError set. Use it for what a model
// has to read, since a client need not show the model a protocol error.
func ToolError(req Message, err error) Message {
	text := "mcp-bridge: " + Describe(err)
	if e := Wrap(err); e.Code == CodeToolChanged && e.Data != "" {
		text += "\nits definition is now: " + string(e.Data)
	}
	return TextResult(req, text).With("isError", "true")
}

// Result turns an error response to one of the bridge's own requests into an error.
func Result(resp Message, err error) (Message, error) {
	if err == nil && resp.IsError() {
		cause := fmt.Errorf("the server answered %.300q", resp.Get("message").Text())
		err = &Error{Err: cause, Code: resp.Code(), Data: resp.Get("data")}
	}
	return resp, err
}

// Overloaded is the error for work that is refused for now.
func Overloaded(format string, args ...any) error {
	return Errorf(CodeOverloaded, "overloaded: "+format, args...).WithOutcome(NotRun)
}

// BadResponse is the error of a call whose response could not be read.
func BadResponse(bad error) error {
	code := CodeOf(bad)
	if code != CodeTooLarge {
		code = CodeInternal // the parser's code would blame the client
	}
	return Errorf(code, "the server's response cannot be passed on: %w", bad)
}

// A BadMessage is text that cannot be passed on, with what could still be read of it.
// Its error never quotes the text.
type BadMessage struct {
	Err      error
	ID       JSON // empty if none was found
	Request  bool // it looks like JSON-RPC, and has a method
	Response bool // it looks like JSON-RPC, and has no method
}

func (b *BadMessage) Error() string { return b.Err.Error() }
func (b *BadMessage) Unwrap() error { return b.Err }

// TooLarge is the error for a message past a limit, which the named flag sets.
func TooLarge(limit int, flag string) error {
	return Errorf(CodeTooLarge, "the message is larger than %d bytes; raise %s to allow it", limit, flag)
}

package era

import (
	"context"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A legacy client reaches a shared legacy server through two translators, with the modern era between
// them. This file carries what that era cannot.

// A LogSource is a server for [LegacyOver] that also has log messages which belong to no request.
type LogSource interface {
	// OnLog calls tell with each such message, until life ends. tell must not block.
	OnLog(life context.Context, tell func(n framing.Message))
}

// tellLog passes on a log message that belongs to no request, unless the client has set a higher level.
func (f *legacyFace) tellLog(n framing.Message) {
	if framing.Severity(n.Get("level")) >= framing.Severity(f.agreed().meta.Get(framing.MetaLogLevel)) {
		f.unsolicited.Tell(n)
	}
}

type legacyClientKey struct{}

// WithLegacyClient says that the modern requests under ctx are translated from a legacy client's. Until it
// sets a level, a legacy client gets all of a legacy server's logs, while a modern one gets none.
func WithLegacyClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, legacyClientKey{}, true)
}

func isLegacyClient(ctx context.Context) bool { return ctx.Value(legacyClientKey{}) != nil }

type carriedKey struct{}

// WithOneClient says that the requests under ctx come from one of the clients that share the server. A
// question that is put to the returned Caller reaches that client, carried by any of its calls.
func WithOneClient(ctx context.Context) (context.Context, bridge.Caller) {
	questions := make(unownedQuestions, maxUnowned)
	return context.WithValue(ctx, carriedKey{}, questions), unownedCaller{bridge.Nobody, questions}
}

// carriedBy returns the questions that a call under ctx may carry to its client.
func (f *modernFace) carriedBy(ctx context.Context) unownedQuestions {
	if questions, ok := ctx.Value(carriedKey{}).(unownedQuestions); ok {
		return questions
	}
	return f.unowned
}

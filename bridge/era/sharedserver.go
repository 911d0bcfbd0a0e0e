package era

import (
	"context"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// What follows gives a client of a shared legacy server what the modern era, in between, cannot carry.

// A LogSource is a server for [LegacyOver] that also has log messages which belong to no request.
type LogSource interface {
	// OnLog has tell called with each of them, until life ends. tell does not block.
	OnLog(life context.Context, tell func(n framing.Message))
}

// tellLog passes on a log message that belongs to no request, unless the client has set a higher level.
func (f *legacyFace) tellLog(n framing.Message) {
	if framing.Severity(n.Get("level")) >= framing.Severity(f.agreed().meta.Get(framing.MetaLogLevel)) {
		f.unsolicited.Tell(n)
	}
}

type legacyClientKey struct{}

// WithLegacyClient says that the modern requests under ctx stand for a legacy client's. Such a client
// gets all of a legacy server's logs until it sets a level, where a modern one gets none.
func WithLegacyClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, legacyClientKey{}, true)
}

func isLegacyClient(ctx context.Context) bool { return ctx.Value(legacyClientKey{}) != nil }

type carriedKey struct{}

// WithOneClient says that the requests under ctx are one client's, among others that share the server.
// Any of its calls may carry a question that is put to the returned Caller.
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

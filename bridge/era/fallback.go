package era

import (
	"errors"
	"strings"
	"time"

	"mcp-bridge/framing"
)

// fallBackWithin is how long a refused client has to send initialize, before the log gives advice.
const fallBackWithin = 2 * time.Second

const translateHint = "for a client that speaks only " + framing.ModernVersion + ", start mcp-bridge with --translate"

var errLegacyServer = framing.Errorf(framing.CodeInvalidRequest, "this server is of the legacy era, so begin with initialize")

// ShouldFallBack reports whether a modern request to a legacy server should be refused rather than
// translated, so that its client falls back to the legacy era.
//
// A modern request does not say which window sent it, so a translated process is a shared one: windows
// share one state, roots cannot be passed on, and a question's owner is a guess. A client that falls
// back gets a process of its own instead. A script that neither probes nor can be asked anything loses
// nothing by translation.
func (o *Opener) ShouldFallBack(req framing.Message) bool {
	if o.Remote || o.Translate {
		return false
	}
	return req.Method() == framing.Discover || framing.DeclaresQuestions(req.Meta(framing.MetaCapabilities))
}

// Refuse answers a request whose client should fall back. A client's own probe gets the server's own
// refusal, since some clients go by its code. The bridge's refusal avoids the modern era's codes,
// which a client takes as a sign to stay modern. If no initialize follows, the log also gives advice,
// because a client that cannot fall back seldom shows the refusal's text.
func (o *Opener) Refuse(req framing.Message) (framing.Message, error) {
	found := o.believed()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.refusal = found.reply
	if !o.refusal.IsResponse() {
		o.refusal = framing.NewError("0", errLegacyServer)
	}
	if o.advice == nil && !errors.Is(found.failure, errFellBack) {
		o.advice = time.AfterFunc(fallBackWithin, o.advise)
	}
	if o.ClientProbes && req.Method() == framing.Discover && found.reply.IsResponse() {
		return found.reply.WithID(req.ID()), nil
	}
	refusal := errLegacyServer
	if found.verdict == maybeLegacy {
		refusal = framing.Errorf(framing.CodeInvalidRequest, "the server is broken or of the legacy era, so try initialize; on server/discover, %w", found.failure)
	}
	hints := strings.TrimPrefix(refusal.Hint+"; "+translateHint, "; ")
	return framing.Message{}, refusal.WithHint("%s", hints).WithOutcome(framing.NotRun)
}

// noteFallBack is called when a legacy handshake has succeeded. Under --lazy it stores the last
// refusal, so that a later run can refuse a probe without starting the server. The refusal is not
// stored sooner, since the server may only have been broken.
func (o *Opener) noteFallBack() {
	o.mu.Lock()
	refusal := o.refusal
	o.refusal = framing.Message{}
	o.mu.Unlock()
	if refusal.IsResponse() {
		o.Keeper.KeepEra(refusal)
	}
}

func (o *Opener) advise() {
	o.stopAdvice()
	o.Log.Warn("a modern client was asked to fall back to this legacy server's era, and has not", "hint", translateHint)
}

func (o *Opener) stopAdvice() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.advice != nil {
		o.advice.Stop()
		o.advice = nil
	}
}

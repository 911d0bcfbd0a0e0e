package httpin

import (
	"context"
	"net/http"
	"strings"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// lastBatchVersion is the last revision whose clients may send batches.
const lastBatchVersion = "2025-03-26"

// serveSession serves a request within a session: a GET, a DELETE, or a POST. A POST holds batch if
// that is not empty, and otherwise m. The session counts as busy meanwhile.
func (e *Endpoint) serveSession(reply *stream, r *http.Request, m framing.Message, batch string) {
	if r.Header.Get(framing.HeaderSession) == "" {
		writeError(reply.w, http.StatusBadRequest, m.ID(), framing.Errorf(framing.CodeInvalidRequest,
			"no Mcp-Session-Id header; POST initialize first, or name version %s in _meta (this is Streamable HTTP, not HTTP+SSE)", framing.ModernVersion))
		return
	}
	s := e.find(r)
	entered := s != nil && s.enter(r.Method == http.MethodGet)
	if !entered {
		// This is plain text: with a JSON-RPC body, some clients would not start over.
		http.Error(reply.w, "mcp-bridge: session not found; send initialize to start a new one", http.StatusNotFound)
		return
	}
	defer s.leave()
	p := &posted{s, reply, r}
	switch version := r.Header.Get(framing.HeaderVersion); {
	case version != "" && !framing.IsLegacyVersion(version) && version != s.agreedVersion():
		writeError(reply.w, http.StatusBadRequest, m.ID(), framing.Errorf(framing.CodeInvalidRequest,
			"unsupported MCP-Protocol-Version %q; send the one that initialize returned", version))
	case r.Method == http.MethodGet:
		s.listen(reply)
	case r.Method == http.MethodDelete:
		s.close(errSessionEnded)
		reply.w.WriteHeader(http.StatusNoContent)
	case batch != "":
		p.serveBatch(batch)
	case m.IsRequest():
		p.serveRequest(m)
	default:
		var err error
		job := s.client.Accept(r.Context(), m, p.route, p)
		if job != nil {
			_, err = job()
		}
		acknowledge(reply.w, err)
	}
}

func (p *posted) serveRequest(req framing.Message) {
	p.attach(p.reply)
	resp, _ := p.client.Accept(p.life, req, p.route, p)()
	p.detach(p.reply)
	if resp.IsResponse() {
		p.reply.finish(http.StatusOK, &resp, resp.Len())
	} else {
		p.reply.finishSilently()
	}
}

func (e *Endpoint) initialize(reply *stream, r *http.Request, req framing.Message) {
	s, err := e.openSession(r.Context())
	if err != nil {
		writeError(reply.w, http.StatusOK, req.ID(), err)
		return
	}
	defer s.leave()
	reply.w.Header().Set(framing.HeaderSession, s.id)
	p := &posted{s, reply, r}
	s.attach(reply)
	// If this client hangs up, nobody can use the session.
	resp, _ := e.call(r.Context(), p, req, p)
	s.detach(reply)
	if resp.IsError() {
		s.close(errSessionEnded)
		reply.w.Header().Del(framing.HeaderSession)
	} else {
		s.agree(resp.Get("protocolVersion").Clone().Text())
	}
	reply.finish(http.StatusOK, resp, resp.Len())
}

func (p *posted) serveBatch(batch string) {
	if p.agreedVersion() > lastBatchVersion {
		writeError(p.reply.w, http.StatusBadRequest, "", framing.Errorf(framing.CodeInvalidRequest,
			"batches ended with revision %s; send one message in each request", lastBatchVersion))
		return
	}
	p.attach(p.reply)
	responses := p.client.AcceptBatch(p.life, batch, p.route, p)()
	p.detach(p.reply)
	if responses != "" {
		p.reply.finish(http.StatusOK, strings.NewReader(string(responses)), len(responses))
	} else if !p.reply.started {
		p.reply.w.WriteHeader(http.StatusAccepted)
	}
}

func (s *session) listen(reply *stream) {
	if !reply.accepts.events {
		http.Error(reply.w, "mcp-bridge: the Accept header of a GET must allow "+typeEvents, http.StatusNotAcceptable)
		return
	}
	leave, err := s.endpoint.Load.Admit(true)
	if err != nil {
		overloaded(reply.w, err)
		return
	}
	defer leave()
	ctx, release := s.endpoint.listenOn(reply)
	defer release()
	defer s.conn.Listen()()
	s.attach(reply)
	reply.flush()
	select {
	case <-ctx.Done():
	case <-s.life.Done():
	}
	s.detach(reply)
}

// posted is one HTTP request in a session. It is the Peer of the messages in it, and their Caller.
type posted struct {
	*session
	reply   *stream
	request *http.Request
}

// route is a bridge.Route.
func (p *posted) route(m framing.Message) (bridge.Peer, error) {
	if m.IsRequest() && (m.Method() == framing.Initialize || m.IsModern()) {
		return nil, framing.Errorf(framing.CodeInvalidRequest, "this request cannot be part of a batch; send it alone")
	}
	return p, nil
}

func (p *posted) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	return p.conn.Call(ctx, framing.TraceToMeta(req, p.request.Header), caller)
}

func (p *posted) Notify(ctx context.Context, n framing.Message) error {
	return p.conn.Notify(ctx, framing.TraceToMeta(n, p.request.Header))
}

// Tell sends a message about a request on that request's stream. If the stream cannot carry it, the
// session's mailbox does.
func (p *posted) Tell(m framing.Message) {
	if !p.reply.offer(m) {
		p.post(m)
	}
}

func (p *posted) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	return p.client.Ask(ctx, question, p.Tell)
}

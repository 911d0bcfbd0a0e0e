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

// serveSession serves a GET, a DELETE, or the POST of a batch or else of m. The request's
// session counts as busy meanwhile.
func (e *Endpoint) serveSession(reply *stream, r *http.Request, m framing.Message, batch string) {
	if r.Header.Get(framing.HeaderSession) == "" {
		writeError(reply.w, http.StatusBadRequest, m.ID(), framing.Errorf(framing.CodeInvalidRequest,
			"no Mcp-Session-Id header; POST initialize first, or name version %s in _meta (this is Streamable HTTP, not HTTP+SSE)", framing.ModernVersion))
		return
	}
	s := e.find(r)
	if s == nil || !s.enter() {
		e.refuseEnded(reply, r, s, m)
		return
	}
	defer s.leave()
	switch version := r.Header.Get(framing.HeaderVersion); {
	case version != "" && !framing.IsLegacyVersion(version) && version != s.agreedVersion():
		writeError(reply.w, http.StatusBadRequest, m.ID(), framing.Errorf(framing.CodeInvalidRequest,
			"unsupported MCP-Protocol-Version %q; send the one that initialize returned", version))
	case r.Method == http.MethodGet:
		s.listen(reply)
	case r.Method == http.MethodDelete:
		s.close(errSessionDeleted)
		reply.w.WriteHeader(http.StatusNoContent)
	case batch != "":
		s.postBatch(reply, r, batch)
	case m.IsRequest():
		s.postRequest(reply, r, m)
	default:
		var err error
		if job := s.client.Accept(r.Context(), m, s.route(r), s); job != nil {
			_, err = job()
		}
		acknowledge(reply.w, err)
	}
}

func (s *session) postRequest(reply *stream, r *http.Request, req framing.Message) {
	s.attach(reply)
	resp, err := s.client.Accept(s.life, req, s.route(r), streamCaller{s, reply})()
	s.detach(reply)
	switch {
	case resp.IsError() && err != nil && framing.DidNotRun(err) && s.ended() && !reply.started:
		s.endpoint.refuseEnded(reply, r, s, req)
	case resp.IsResponse():
		reply.finish(http.StatusOK, &resp, resp.Len())
	default:
		reply.finishSilently()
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
	s.attach(reply)
	// If this client hangs up, nobody can use the session.
	resp, _ := e.call(r.Context(), s.conn, framing.TraceToMeta(req, r.Header), streamCaller{s, reply})
	s.detach(reply)
	if resp.IsError() {
		s.close(errSessionEnded)
		reply.w.Header().Del(framing.HeaderSession)
	} else {
		s.begin(resp.Get("protocolVersion").Clone().Text())
	}
	reply.finish(http.StatusOK, resp, resp.Len())
}

func (s *session) postBatch(reply *stream, r *http.Request, body string) {
	if s.agreedVersion() > lastBatchVersion {
		writeError(reply.w, http.StatusBadRequest, "", framing.Errorf(framing.CodeInvalidRequest,
			"batches ended with revision %s; send one message in each request", lastBatchVersion))
		return
	}
	s.attach(reply)
	responses := s.client.AcceptBatch(s.life, body, s.route(r), streamCaller{s, reply})()
	s.detach(reply)
	if responses != "" {
		reply.finish(http.StatusOK, strings.NewReader(string(responses)), len(responses))
	} else if !reply.started {
		reply.w.WriteHeader(http.StatusAccepted)
	}
}

// route sends the messages of one POST to the session's conversation.
func (s *session) route(r *http.Request) bridge.Route {
	return func(m framing.Message) (bridge.Peer, error) {
		if m.IsRequest() && (m.Method() == framing.Initialize || m.IsModern()) {
			return nil, framing.Errorf(framing.CodeInvalidRequest, "this request cannot be part of a batch; send it alone")
		}
		return posted{s, r}, nil
	}
}

// posted is a session's conversation, for the messages of one POST.
type posted struct {
	session *session
	post    *http.Request
}

func (p posted) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := p.session.conn.Call(ctx, framing.TraceToMeta(req, p.post.Header), caller)
	p.session.followTask(req, resp)
	return resp, err
}

func (p posted) Notify(ctx context.Context, n framing.Message) error {
	return p.session.conn.Notify(ctx, framing.TraceToMeta(n, p.post.Header))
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
	s.noteListening()
	s.attach(reply)
	reply.flush()
	select {
	case <-ctx.Done():
	case <-s.life.Done():
	case <-s.conn.Done():
	}
	s.detach(reply)
	reply.finishSilently()
}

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

func (e *Endpoint) postLegacy(reply *stream, r *http.Request, m framing.Message) {
	if m.IsRequest() && m.Method() == framing.Initialize {
		e.initialize(reply, r, m)
		return
	}
	if resp, lost := e.lostState(r, m); lost {
		reply.finish(http.StatusOK, resp, resp.Len())
		return
	}
	s := e.enterSession(reply.w, r, m.ID())
	if s == nil {
		return
	}
	defer s.leave()
	if m.IsRequest() {
		s.postRequest(reply, r, m)
		return
	}
	var err error
	if job := s.client.Accept(r.Context(), m, s.route(r), s); job != nil {
		_, err = job()
	}
	acknowledge(reply.w, err)
}

func (s *session) postRequest(reply *stream, r *http.Request, req framing.Message) {
	s.attach(reply)
	resp, err := s.client.Accept(s.life, req, s.route(r), streamCaller{s, reply})()
	s.detach(reply)
	switch {
	case resp.IsError() && err != nil && framing.DidNotRun(err) && s.ended() && !reply.started:
		if resp, lost := s.endpoint.lostState(r, req); lost {
			reply.finish(http.StatusOK, resp, resp.Len())
			return
		}
		sessionNotFound(reply.w) // which tells the client that it may send the request again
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

func (e *Endpoint) postBatch(reply *stream, r *http.Request, body string) {
	s := e.enterSession(reply.w, r, "")
	if s == nil {
		return
	}
	defer s.leave()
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

func (e *Endpoint) listenToSession(w http.ResponseWriter, r *http.Request) {
	s := e.enterSession(w, r, "")
	if s == nil {
		return
	}
	defer s.leave()
	reply := e.newStream(w, r)
	if !reply.accepts.events {
		http.Error(w, "mcp-bridge: the Accept header of a GET must allow "+typeEvents, http.StatusNotAcceptable)
		return
	}
	leave, err := e.Load.Admit(true)
	if err != nil {
		overloaded(w, err)
		return
	}
	defer leave()
	ctx, release := e.listenOn(reply)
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

func (e *Endpoint) deleteSession(w http.ResponseWriter, r *http.Request) {
	if s := e.enterSession(w, r, ""); s != nil {
		defer s.leave()
		s.close(errSessionDeleted)
		w.WriteHeader(http.StatusNoContent)
	}
}

// enterSession returns the request's session, which counts as busy until leave. If there
// is none, it has replied.
func (e *Endpoint) enterSession(w http.ResponseWriter, r *http.Request, id framing.JSON) *session {
	if r.Header.Get(framing.HeaderSession) == "" {
		writeError(w, http.StatusBadRequest, id, framing.Errorf(framing.CodeInvalidRequest,
			"no Mcp-Session-Id header; POST initialize first, or name version %s in _meta (this is Streamable HTTP, not HTTP+SSE)", framing.ModernVersion))
		return nil
	}
	s := e.find(r)
	if s == nil || !s.enter() {
		sessionNotFound(w)
		return nil
	}
	if version := r.Header.Get(framing.HeaderVersion); version != "" && !framing.IsLegacyVersion(version) && version != s.agreedVersion() {
		s.leave()
		writeError(w, http.StatusBadRequest, id, framing.Errorf(framing.CodeInvalidRequest,
			"unsupported MCP-Protocol-Version %q; send the one that initialize returned", version))
		return nil
	}
	return s
}

// sessionNotFound is plain text: with a JSON-RPC body, some clients would not start over.
func sessionNotFound(w http.ResponseWriter) {
	http.Error(w, "mcp-bridge: session not found; send initialize to start a new one", http.StatusNotFound)
}

package httpin

import (
	"context"
	"net/http"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const listWithin = 2 * time.Second

func (e *Endpoint) postModern(reply *stream, r *http.Request, m framing.Message) {
	if m.IsNotification() {
		acknowledge(reply.w, e.notify(r.Context(), m))
		return
	}
	if status, err := e.checkModern(reply, r, m); err != nil {
		writeError(reply.w, status, m.ID(), err)
		return
	}
	ctx := r.Context() // a modern client cancels by hanging up, which ends this context
	if m.IsListen() {
		var release func()
		ctx, release = e.listenOn(reply)
		defer release()
	}
	reply.open()
	resp, err := e.call(ctx, e.Server.Modern, m, reply)
	e.params.Learn(m, resp)
	reply.finish(statusOf(resp, err), &resp, resp.Len())
}

func (e *Endpoint) notify(ctx context.Context, n framing.Message) error {
	leave, err := e.Load.Admit(false)
	if err != nil {
		return err
	}
	defer leave()
	return e.Server.Modern.Notify(ctx, n)
}

func (e *Endpoint) checkModern(reply *stream, r *http.Request, req framing.Message) (status int, err error) {
	switch {
	case req.IsResponse():
		return http.StatusBadRequest, framing.Errorf(framing.CodeInvalidRequest, "a %s client sends no responses; put answers in inputResponses", framing.ModernVersion)
	case framing.IsRemoved(req.Method()):
		return http.StatusNotFound, framing.Errorf(framing.CodeMethodNotFound, "%q was removed in %s; use it with a legacy protocol version", req.Method(), framing.ModernVersion)
	case req.IsListen() && !reply.accepts.events:
		return http.StatusNotAcceptable, framing.Errorf(framing.CodeInvalidRequest, "to listen, the Accept header must allow %s", typeEvents)
	}
	if err := framing.CheckMeta(req); err != nil {
		return http.StatusBadRequest, err
	}
	if e.params.Lacks(req) && (!e.listed.Load() || framing.HasParamHeaders(r.Header)) {
		e.learnTools(r.Context(), req)
	}
	return http.StatusBadRequest, framing.CheckMirror(r.Header, req, &e.params)
}

// learnTools lists the tools or events to learn their Mcp-Param-* headers, since a client may have
// listed them before this process started. It waits at most listWithin; after that, the call's
// Mcp-Param-* headers go unchecked.
func (e *Endpoint) learnTools(caller context.Context, req framing.Message) {
	waiting, giveUp := context.WithTimeout(caller, listWithin)
	defer giveUp()
	_, _ = wait.Share(waiting, &e.listing, "", func() (bool, error) {
		ctx, cancel := context.WithTimeout(bridge.WithIdentity(e.listening, bridge.Identity(caller)), time.Minute)
		defer cancel()
		_, err := req.Catalogue().ListAll(req, func(list framing.Message) (framing.Message, error) {
			page, err := e.Server.Modern.Call(ctx, list, bridge.Nobody)
			e.params.Learn(list, page)
			return page, err
		})
		return true, err
	})
	if req.Catalogue() == framing.Tools {
		e.listed.Store(true)
	}
}

func statusOf(resp framing.Message, own error) int {
	if own != nil && resp.Code() == framing.CodeInvalidRequest {
		return http.StatusBadRequest // this status with this code makes a client fall back
	}
	switch resp.Code() {
	case framing.CodeMethodNotFound:
		return http.StatusNotFound
	case framing.CodeHeaderMismatch, framing.CodeMissingCapability, framing.CodeUnsupportedVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

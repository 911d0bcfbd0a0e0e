package era

import (
	"errors"
	"strconv"
	"strings"

	"mcp-bridge/framing"
)

func noSuchMethod(req framing.Message) error {
	return framing.Errorf(framing.CodeMethodNotFound, "the method %q does not cross between the eras of this client and this server", req.Method())
}

// check refuses what a modern server would refuse.
func (g *greeting) check(req framing.Message) error {
	switch version, level := req.Meta(framing.MetaVersion), req.Meta(framing.MetaLogLevel); {
	case version.Text() != framing.ModernVersion:
		return &framing.Error{
			Code: framing.CodeUnsupportedVersion, Err: errors.New("unsupported protocol version; use " + framing.ModernVersion),
			Data: framing.Object("supported", g.versions(), "requested", version),
		}
	case framing.IsRemoved(req.Method()) || strings.HasPrefix(req.Method(), "tasks/"):
		return noSuchMethod(req)
	case level.IsSet() && framing.Severity(level) < 0:
		return badLevel(level)
	}
	return framing.CheckMeta(req)
}

func (g *greeting) versions() framing.JSON {
	if framing.IsLegacyVersion(g.version.Text()) {
		return framing.Array(framing.Quote(framing.ModernVersion), g.version)
	}
	return framing.Array(framing.Quote(framing.ModernVersion))
}

func (g *greeting) discovery(req framing.Message) framing.Message {
	return framing.NewResult(req.ID(), framing.Object(
		"supportedVersions", g.versions(), "capabilities", g.capabilities, "instructions", g.instructions.Or("")))
}

// toModern adds to a legacy response what the modern era requires.
func (g *greeting) toModern(req, resp framing.Message) framing.Message {
	switch {
	case resp.Code() == framing.CodeResourceNotFound:
		return resp.With("code", framing.Int(framing.CodeInvalidParams))
	case resp.Code() == framing.CodeURLRequired:
		resp = askForURLs(req, resp)
	case resp.IsError() && resp.Code() == 0 && strings.HasPrefix(resp.Get("message").Text(), "JSON RPC not handled"):
		// Older Go SDKs give an unknown method no code, and a modern client needs it for its 404.
		return resp.With("code", framing.Int(framing.CodeMethodNotFound))
	case -32099 <= resp.Code() && resp.Code() <= framing.CodeHeaderMismatch:
		// In the legacy era these codes were a server's own. The modern era gives them meanings:
		// -32020 asks for a resend.
		return resp.With("code", framing.Int(framing.CodeInternal))
	}
	if resp.IsError() {
		return resp
	}
	kind := resp.Get("resultType").Or(`"complete"`)
	if framing.IsCacheable(req.Method()) && resp.Get("resultType") == "" {
		resp = resp.With("ttlMs", "0", "cacheScope", `"private"`)
	}
	if resp.Get("_meta") != "" {
		return resp.With("resultType", kind).WithMeta(framing.MetaServer, g.meta.Get(framing.MetaServer))
	}
	return resp.With("resultType", kind, "_meta", g.meta)
}

const urlKeyPrefix = "url"

// askForURLs turns a legacy "visit these pages first" error into input_required. The
// server has finished with the call, so the retry runs it anew, and needs no state.
func askForURLs(req, resp framing.Message) framing.Message {
	var pairs []framing.JSON
	for params := range resp.Get("data", "elicitations").Items() {
		pairs = append(pairs, framing.JSON(urlKeyPrefix+strconv.Itoa(len(pairs)/2+1)), asInput(framing.Elicit, params))
	}
	if !req.MayAsk() || pairs == nil {
		return resp.With("code", framing.Int(framing.CodeInternal))
	}
	if !req.Meta(framing.MetaCapabilities).Get("elicitation", "url").IsSet() {
		data := resp.Get("data").With("requiredCapabilities", `{"elicitation":{"url":{}}}`)
		return resp.With("code", framing.Int(framing.CodeMissingCapability)).With("data", data)
	}
	return framing.InputRequired(req, framing.Object(pairs...), "")
}

var errDeclinedURL = framing.Errorf(framing.CodeRefused, "the server needs the user to visit a page first, and the user declined")

// declinedURL reports whether req is a retry in which the user declined to visit a page. It is not
// passed on, since the server would only ask again.
func declinedURL(req framing.Message) bool {
	for key, answer := range req.Get("inputResponses").Members() {
		if strings.HasPrefix(key, urlKeyPrefix) && answer.Get("action").Text() != "accept" {
			return true
		}
	}
	return false
}
